#include "agent/sinks/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "agent/sinks/folder_name.h"
#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

/* Other writers' files are seen only by a scan. One is due when we have written a share of the
 * limit, or after a pause that keeps scanning under a thousandth of our time. */
enum { SCANS_PER_LIMIT = 16, PAUSE_PER_SCAN_TIME = 1000, OLDEST_REMEMBERED = 2048 };
#define SHORTEST_PAUSE (60 * NS_PER_SECOND)
enum { MOST_REMEMBERED = 32768 }; /* while a folder far over its limit is cut down */

/* A short program must not pay for a large folder, so a writer's first scan stops at a glance. Such
 * writers share the full scans by lot, each file with a chance in proportion to its size. */
enum { GLANCE_ENTRIES = 1024, LOTS_PER_LIMIT = 64 };
enum { BYTES_PER_ENTRY = 128 }; /* in a folder's own size; ext4, XFS and Btrfs take about that */

enum { USUAL_BLOCK = 4096, STAT_BLOCK = 512 };

enum { MOST_QUICK_RECOVERIES = 2 };
#define CALM_STRETCH (300 * NS_PER_SECOND)

#define TEMPORARY_PREFIX ".smolder-"
#define TEMPORARY_SUFFIX ".tmp"
enum { ABANDONED_AFTER_SECONDS = 3600 };

struct old_file {
    int64_t time_ns, modified_ns;
    uint32_t sequence;
    uint64_t size;
    char name[FOLDER_NAME_SIZE];
};

struct folder {
    char *path;
    uint64_t limit, used, written_since_scan;
    int64_t scan_due;
    bool has_scanned;
    bool glanced; /* `used` is only a part, and the oldest files are not known */
    size_t remembered;
    struct old_file *oldest;
    size_t oldest_count, oldest_capacity, next_to_remove;
    uint64_t lost; /* since the last recovery */
    int64_t failed_at;
    unsigned quick_recoveries;
    size_t refused_size; /* of the profile that was reported as too large, or 0 */
};

struct folder *folder_create(const char *path, uint64_t limit_bytes)
{
    struct folder *folder = calloc(1, sizeof *folder);
    if (!folder)
        return NULL;
    folder->limit = limit_bytes;
    folder->remembered = OLDEST_REMEMBERED;
    /* The program may change its working folder later. */
    char *here = path[0] == '/' ? NULL : getcwd(NULL, 0);
    if (asprintf(&folder->path, "%s%s%s", here ? here : "", here ? "/" : "", path) < 0) {
        free(folder);
        folder = NULL;
    }
    free(here);
    return folder;
}

void folder_destroy(struct folder *folder)
{
    if (!folder)
        return;
    free(folder->path);
    free(folder->oldest);
    free(folder);
}

static bool explain(struct error *error, int cause)
{
    const char *advice = "set SMOLDER_OUTPUT to a folder that can be written to";
    if (cause == ENOSPC || cause == EDQUOT)
        advice = "free some space";
    else if (cause == EMFILE)
        advice = "raise the limit (ulimit -n)";
    else if (cause == ENOMEM)
        advice = "free some memory";
    const char *description = strerrordesc_np(cause);
    return error_set(error, "%s; %s", description ? description : "Unknown error", advice);
}

/* Returns 0 or an errno value. */
static int make_folders(char *path)
{
    int cause = 0;
    for (char *end = path; *end;) {
        end = strchrnul(end + 1, '/');
        char separator = *end;
        *end = '\0';
        /* A parent that exists may still refuse mkdir with another cause than EEXIST. */
        if (access(path, F_OK) != 0 && mkdir(path, 0777) != 0 && errno != EEXIST && !cause)
            cause = errno;
        *end = separator;
    }
    return cause;
}

/* For each write: someone may have removed or replaced the folder. */
static DIR *open_folder(struct folder *folder, struct error *error)
{
    DIR *dir = opendir(folder->path);
    int cause = 0;
    if (!dir && errno == ENOENT && (cause = make_folders(folder->path)) == 0) {
        folder->scan_due = 0;
        dir = opendir(folder->path);
    }
    if (!dir)
        explain(error, cause ? cause : errno);
    return dir;
}

static int compare_ages(const void *left, const void *right)
{
    const struct old_file *a = left, *b = right;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    if (a->modified_ns != b->modified_ns)
        return a->modified_ns < b->modified_ns ? -1 : 1;
    return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

static void forget_all_but_oldest(struct folder *folder)
{
    if (folder->oldest_count > 1)
        qsort(folder->oldest, folder->oldest_count, sizeof *folder->oldest, compare_ages);
    folder->oldest_count = MIN(folder->oldest_count, folder->remembered);
}

/* A writer that is killed leaves its temporary file. */
static void remove_if_abandoned(int dir, const char *name)
{
    struct stat status;
    if (strncmp(name, TEMPORARY_PREFIX, strlen(TEMPORARY_PREFIX)) == 0 &&
        strcmp(strrchr(name, '.'), TEMPORARY_SUFFIX) == 0 &&
        fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
        status.st_mtime < clock_unix() / NS_PER_SECOND - ABANDONED_AFTER_SECONDS)
        unlinkat(dir, name, 0);
}

/* Some file systems give a file its blocks only later, so its length counts at least. */
static uint64_t room_taken(const struct stat *file)
{
    return MAX((uint64_t)file->st_blocks * STAT_BLOCK, (uint64_t)file->st_size);
}

/* A network file system gives the size of a transfer as its block. */
static uint64_t room_needed(int dir, size_t size)
{
    struct statfs volume;
    uint64_t block = fstatfs(dir, &volume) == 0 && volume.f_bsize > 0
                         ? MIN((uint64_t)volume.f_bsize, (uint64_t)getpagesize())
                         : USUAL_BLOCK;
    return roundup(size, block);
}

/* False when out of memory. */
static bool note_file(struct folder *folder, int dir, const char *name)
{
    struct folder_name parsed;
    struct stat status;
    if (!folder_name_parse(name, &parsed) || fstatat(dir, name, &status, AT_SYMLINK_NOFOLLOW) ||
        !S_ISREG(status.st_mode))
        return true;
    if (folder->oldest_count == 2 * folder->remembered)
        forget_all_but_oldest(folder);
    if (!array_reserve(&folder->oldest, &folder->oldest_capacity, folder->oldest_count + 1,
                       sizeof *folder->oldest))
        return false;
    struct old_file *file = &folder->oldest[folder->oldest_count++];
    file->time_ns = parsed.time_ns;
    file->modified_ns =
        (int64_t)((uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND + status.st_mtim.tv_nsec);
    file->sequence = parsed.sequence;
    file->size = room_taken(&status);
    memcpy(file->name, name, strlen(name) + 1);
    folder->used += file->size;
    return true;
}

/* Judges the whole folder by the entries of a glance. */
static bool seems_far_over_limit(const struct folder *folder, int dir)
{
    struct stat status;
    return folder->used > folder->limit ||
           (fstat(dir, &status) == 0 &&
            folder->used / GLANCE_ENTRIES * ((uint64_t)status.st_size / BYTES_PER_ENTRY) / 2 >
                folder->limit);
}

static bool scan(struct folder *folder, DIR *dir, bool may_glance, struct error *error)
{
    int64_t start = clock_monotonic();
    folder->used = folder->written_since_scan = 0;
    folder->oldest_count = folder->next_to_remove = 0;
    folder->scan_due = 0;
    folder->glanced = false;
    folder->has_scanned = true;
    rewinddir(dir);
    size_t seen = 0;
    for (const struct dirent *entry; (entry = readdir(dir));) {
        if (may_glance && seen++ == GLANCE_ENTRIES && !seems_far_over_limit(folder, dirfd(dir))) {
            folder->glanced = true;
            folder->oldest_count = 0;
            break;
        }
        remove_if_abandoned(dirfd(dir), entry->d_name);
        if (!note_file(folder, dirfd(dir), entry->d_name))
            return explain(error, ENOMEM);
    }
    forget_all_but_oldest(folder);
    int64_t now = clock_monotonic();
    folder->scan_due = now + MAX(SHORTEST_PAUSE, (now - start) * PAUSE_PER_SCAN_TIME);
    return true;
}

/* Returns 0 or the errno value of a file that had to stay. */
static int remove_oldest(struct folder *folder, int dir, uint64_t allowed)
{
    int cause = 0;
    while (folder->used > allowed && folder->next_to_remove < folder->oldest_count) {
        const struct old_file *file = &folder->oldest[folder->next_to_remove++];
        /* A file that is gone still counts: another writer took its room. */
        if (unlinkat(dir, file->name, 0) == 0)
            folder->used -= file->size;
        else if (errno != ENOENT)
            cause = errno;
    }
    return cause;
}

static bool draws_full_scan(const struct folder *folder, const struct folder_file *file,
                            uint64_t room)
{
    /* The process id is random, and the odd multiplier spreads its intervals. */
    uint64_t lot = (file->process_id + file->sequence) * UINT64_C(0x9e3779b97f4a7c15);
    return lot % (folder->limit / LOTS_PER_LIMIT + 1) < room;
}

static bool make_room(struct folder *folder, DIR *dir, const struct folder_file *file,
                      uint64_t room, struct error *error)
{
    uint64_t allowed = folder->limit - MIN(room, folder->limit);
    bool drawn = (!folder->has_scanned || folder->glanced) && draws_full_scan(folder, file, room);
    if (!drawn && clock_monotonic() < folder->scan_due &&
        folder->written_since_scan <= folder->limit / SCANS_PER_LIMIT) {
        remove_oldest(folder, dirfd(dir), allowed);
        if (folder->used <= allowed)
            return true;
    }
    for (size_t remembered = OLDEST_REMEMBERED;; remembered *= 4) {
        folder->remembered = remembered = MIN(remembered, MOST_REMEMBERED);
        if (!scan(folder, dir, !folder->has_scanned && !drawn, error))
            return false;
        uint64_t used = folder->used;
        int cause = remove_oldest(folder, dirfd(dir), allowed);
        if (folder->used <= allowed)
            return true;
        if (cause && folder->used == used)
            return explain(error, cause);
    }
}

/* Returns 0 or an errno value. */
static int write_all(int fd, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t written = TEMP_FAILURE_RETRY(write(fd, data, size));
        if (written <= 0)
            return written < 0 ? errno : ENOSPC;
        data += written;
        size -= (size_t)written;
    }
    return 0;
}

static int rename_to_new_name(int dir, const char *from, const char *to)
{
    int result = renameat2(dir, from, dir, to, RENAME_NOREPLACE);
    /* NFS, for one, lacks the flag. */
    return result != 0 && errno != EEXIST ? renameat(dir, from, dir, to) : result;
}

static bool write_atomically(int dir, const struct folder_file *file, struct error *error)
{
    char name[FOLDER_NAME_SIZE], temporary[sizeof name + sizeof TEMPORARY_PREFIX TEMPORARY_SUFFIX];
    folder_name_format(name, file);
    snprintf(temporary, sizeof temporary, TEMPORARY_PREFIX "%s" TEMPORARY_SUFFIX, name);
    int fd = openat(dir, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (fd < 0)
        return explain(error, errno);
    int cause = write_all(fd, file->data, file->size);
    if (close(fd) != 0 && !cause)
        cause = errno;
    if (!cause && rename_to_new_name(dir, temporary, name) != 0)
        cause = errno;
    if (!cause)
        return true;
    unlinkat(dir, temporary, 0);
    return explain(error, cause);
}

static bool store(struct folder *folder, const struct folder_file *file, struct error *error)
{
    DIR *dir = open_folder(folder, error);
    if (!dir)
        return false;
    uint64_t room = room_needed(dirfd(dir), file->size);
    bool ok =
        make_room(folder, dir, file, room, error) && write_atomically(dirfd(dir), file, error);
    closedir(dir);
    if (ok) {
        folder->used += room;
        folder->written_since_scan += room;
    }
    return ok;
}

/* Writing past RLIMIT_FSIZE raises SIGXFSZ, which would end the program. Smaller files still fit,
 * so only a higher limit is a recovery. */
static bool admit(struct folder *folder, size_t size)
{
    struct rlimit limit = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_FSIZE, &limit);
    uint64_t largest = MIN(limit.rlim_cur, folder->limit);
    if (size <= largest) {
        if (folder->refused_size && folder->refused_size <= largest) {
            log_warn("writing large profiles to %s works again", folder->path);
            folder->refused_size = 0;
        }
        return true;
    }
    if (!folder->refused_size) {
        char size_text[32], limit_text[32];
        log_error("cannot write profiles to %s: one of %s is over %s of %s; raise that limit",
                  folder->path, text_bytes(size_text, sizeof size_text, (int64_t)size),
                  largest == folder->limit ? "the folder's size limit"
                                           : "the file size limit (ulimit -f)",
                  text_bytes(limit_text, sizeof limit_text, (int64_t)largest));
        folder->refused_size = size;
    }
    return false;
}

/* On a nearly full disk, writes work and fail by turns. After a few such turns, only a calm
 * stretch counts as a recovery. */
static void note_success(struct folder *folder)
{
    if (clock_monotonic() - folder->failed_at >= CALM_STRETCH)
        folder->quick_recoveries = 0;
    if (folder->lost == 0 || folder->quick_recoveries == MOST_QUICK_RECOVERIES)
        return;
    log_warn("writing profiles to %s works again; %" PRIu64 " lost meanwhile", folder->path,
             folder->lost);
    folder->lost = 0;
    folder->quick_recoveries++;
}

bool folder_write(struct folder *folder, const struct folder_file *file)
{
    if (!admit(folder, file->size))
        return false;
    struct error error;
    if (store(folder, file, &error)) {
        note_success(folder);
        return true;
    }
    if (folder->lost++ == 0)
        log_error("cannot write profiles to %s: %s", folder->path, error.message);
    folder->failed_at = clock_monotonic();
    return false;
}
