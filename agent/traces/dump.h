/* The live heap as a dated call tree. */
#pragma once

#include "agent/core/client.h"
#include "agent/output/stream.h"
#include "config/settings.h"

/* Writes it as one packet, so that processes may share a file. A failure shows in the stream. */
void dump_write(struct client *client, const struct settings *settings, struct stream *stream);
/* Opens the agent's own dump file for a client. Returns the descriptor, or -errno. */
int dump_open(const struct client *client, const struct settings *settings,
              char path[SETTINGS_PATH_SIZE]);
