#include "instrument/recorder/socket_home.h"

#include <errno.h>

#include "instrument/recorder/backlog_wait.h"
#include "instrument/recorder/connection.h"
#include "instrument/recorder/control.h"
#include "instrument/recorder/family.h"
#include "instrument/recorder/fd_sender.h"
#include "instrument/recorder/perf_map_file.h"
#include "instrument/recorder/recorder.h"

#define UNREACHED_WARNING_AFTER_NS (5 * NS_PER_SECOND)

static bool start(struct error *error)
{
    perf_map_file_watch();
    if (!recorder_open(error))
        return false;
    int cause = connection_obstacle();
    if (!cause)
        return true;
    struct error why;
    connection_explain(cause, &why);
    log_line(cause == ENOENT || cause == ECONNREFUSED || cause == EAGAIN ? LOG_LEVEL_INFO
                                                                         : LOG_LEVEL_WARN,
             "%s%s", why.message, cause == EFBIG ? "" : "; will keep trying");
    return true;
}

static enum smolder_status stop(bool for_new_run)
{
    (void)for_new_run;
    int64_t deadline_ns = system_now() + process.settings.exit_timeout_ns;
    backlog_wait_again(process.settings.exit_timeout_ns);
    struct segment *segment = recorder_current() ? recorder_hurry() : NULL;
    if (!segment)
        return SMOLDER_OK;
    segment->header->control.state = SEGMENT_STOPPED;
    return control_request(offsetof(struct segment_control, flush), deadline_ns - system_now());
}

/* The agent needs no notice, and goes on recording until the process is really gone. */
static void leave_quietly(void)
{
    sources_flush();
    if (!recorder_current())
        return;
    backlog_wait_again(process.settings.exit_timeout_ns);
    recorder_hurry();
    if (connection_obstacle())
        family_note_lost();
    connection_count_lost_relatives(true);
}

static void leave_with_warning(void)
{
    leave_quietly();
    int64_t now_ns = system_now();
    if (process.disabled || !recorder_current() || !process_born_ns() ||
        now_ns - process_born_ns() <= UNREACHED_WARNING_AFTER_NS)
        return;
    int cause = connection_obstacle();
    if (cause) {
        struct error why;
        connection_explain(cause, &why);
        log_warn("the last profiles are lost: %s", why.message);
    } else if (connection_is_ignored(now_ns)) {
        log_warn("the sidecar at %s has not accepted this process; it may be stopped, or older "
                 "than this library",
                 process.settings.sidecar);
    }
}

static int send_file(struct segment *segment, uint64_t argument, int file)
{
    (void)segment;
    return -fd_sender_send_one(process.settings.sidecar, process.settings.launch_token,
                               MESSAGE_FILE, argument, file);
}

static bool outlasts_destructors(void)
{
    return true;
}

#define SOCKET_OPERATIONS                                                                        \
    .start = start, .stop = stop, .send_file = send_file,                                        \
    .outlasts_destructors = outlasts_destructors, .connect = connection_connect,                 \
    .send_owed = connection_send_owed, .obstacle = connection_obstacle, .wake = connection_wake, \
    .await_room = backlog_wait

const struct home sidecar_home = {SOCKET_OPERATIONS, .exit = leave_with_warning};
const struct home launcher_home = {SOCKET_OPERATIONS, .exit = leave_quietly,
                                   .makes_connections = true, .opens_files = true};
