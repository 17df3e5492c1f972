/* Starting and stopping, at load, at exit and through the API. */
#pragma once

#include "config/settings.h"
#include "instrument/include/smolder.h"
#include "instrument/segment/layout.h"

/* Serialises starting, stopping and requests, and holds off cancellation. */
void lifecycle_enter(void);
void lifecycle_leave(void);

/* Ends our threads, while sampling goes on. lifecycle_resume must follow a true, and starts them
 * again. Both keep errno. */
bool lifecycle_pause(void);
void lifecycle_resume(void);

/* Context: the agent's thread, once its libraries are initialised. */
void lifecycle_agent_is_ready(void);

/* Context of the rest: between those two. */

enum smolder_status lifecycle_start(const struct setting_override *overrides, size_t count,
                                    struct error *error);
enum smolder_status lifecycle_stop(void);
/* Raises the request that is `offset` into the segment's control block, and waits for the agent's
 * answer. */
enum smolder_status lifecycle_request(size_t offset, int64_t patience_ns);
/* The segment's control block as it was at the last stop. */
const struct segment_control *lifecycle_last_control(void);
