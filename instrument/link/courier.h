/* Takes descriptors to an agent outside, over connections that last microseconds, so that the
 * program keeps none. Failures are -errno. Context: async-signal-safe; never waits. */
#pragma once

#include <stdbool.h>

#include "instrument/segment/layout.h"
#include "instrument/segment/message.h"

/* A socket connected to SMOLDER_SIDECAR. */
int courier_connect(void);
/* Closes the socket, but not the descriptors. */
int courier_send(int socket, enum message_kind kind, uint64_t key, uint64_t argument,
                 const int *descriptors, size_t count);
/* The same two for another socket, and its token of 32 bytes. */
int courier_connect_to(const char *name);
int courier_send_as(int socket, const char *token, enum message_kind kind, uint64_t key,
                    uint64_t argument, const int *descriptors, size_t count);
/* Differs after a sidecar's restart; 0 if there is no socket file. */
uint64_t courier_socket_identity(void);

/* A sealed memory file, locked for as long as it is open or mapped. */
int courier_create_memory(size_t size);
/* Sends a module's ELF file and debug file. False if it is worth trying again later.
 * One thread at a time may call it. */
bool courier_send_module(const struct segment_identity *sender, uint32_t number);
