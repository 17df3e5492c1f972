#include "agent/sinks/folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "agent/sinks/folder_name.h"
#include "base/clock.h"
#include "base/log.h"
#include "tests/support/scratch.h"
#include "tests/support/test.h"

#define NOON_NS (1769860800 * NS_PER_SECOND) /* 2026-01-31 */

/* What the smallest file takes of the disk. In memory, that is a page. */
static uint64_t block_size(void)
{
    const char *path = scratch_text("%s/small", scratch_folder());
    scratch_write(path, "", 1);
    struct stat file;
    assert_int_equal(stat(path, &file), 0);
    return file.st_blocks * 512 > 4096 ? (uint64_t)file.st_blocks * 512 : 4096;
}

static const char *logged;
static size_t scans, entries_read;
static bool disk_is_full;

/* The linker sends the library's calls here. */
void __real_rewinddir(DIR *dir), __wrap_rewinddir(DIR *dir);
ssize_t __real_write(int fd, const void *bytes, size_t size),
    __wrap_write(int fd, const void *bytes, size_t size);

struct dirent *__real_readdir(DIR *dir), *__wrap_readdir(DIR *dir);

struct dirent *__wrap_readdir(DIR *dir)
{
    entries_read++;
    return __real_readdir(dir);
}

void __wrap_rewinddir(DIR *dir)
{
    scans++;
    __real_rewinddir(dir);
}

ssize_t __wrap_write(int fd, const void *bytes, size_t size)
{
    if (!disk_is_full)
        return __real_write(fd, bytes, size);
    errno = ENOSPC;
    return size > 10 ? __real_write(fd, bytes, size - 10) : -1;
}

static void record(const char *line, size_t length)
{
    logged = scratch_text("%s%.*s", logged, (int)length, line);
}

static struct folder *create(const char *path, uint64_t limit)
{
    logged = "";
    log_set_sink(record);
    struct folder *folder = folder_create(path, limit);
    require(folder, "out of memory");
    return folder;
}

static struct folder_file file_of(uint64_t process, uint32_t sequence, size_t size)
{
    static const char bytes[4096] = "profile";
    return (struct folder_file){
        "app", "cpu", 1, process, sequence, NOON_NS + sequence * NS_PER_SECOND, bytes, size};
}

static bool write_file(struct folder *folder, uint64_t process, uint32_t sequence, size_t size)
{
    struct folder_file file = file_of(process, sequence, size);
    return folder_write(folder, &file);
}

static const char *path_of(const char *path, uint64_t process, uint32_t sequence)
{
    char name[FOLDER_NAME_SIZE];
    struct folder_file file = file_of(process, sequence, 0);
    folder_name_format(name, &file);
    return scratch_text("%s/%s", path, name);
}

static size_t count_entries(const char *path)
{
    size_t count = 0;
    DIR *dir = opendir(path);
    require(dir, "cannot read %s", path);
    while (readdir(dir))
        count++;
    closedir(dir);
    return count - 2;
}

static const char *folder_of_old_files(uint32_t count)
{
    const char *path = scratch_folder(), *original = scratch_text("%s/x", scratch_folder());
    scratch_write(original, "0123456789", 10);
    for (uint32_t sequence = 0; sequence < count; sequence++)
        assert_int_equal(link(original, path_of(path, 1, sequence)), 0);
    return path;
}

static void names_hold_a_safe_service_and_parse_back(void **state)
{
    (void)state;
    char name[FOLDER_NAME_SIZE];
    folder_name_format(name, &(struct folder_file){"../my app-2/é", "memory", 812, 0xc0ffee, 42,
                                                   NOON_NS + 999, NULL, 0});
    assert_string_equal(name,
                        "___my_app-2___.memory.20260131T120000Z.812-0000000000c0ffee.000042.pb.gz");
    struct folder_name parsed;
    assert_true(folder_name_parse(name, &parsed));
    assert_string_equal(parsed.service, "___my_app-2___");
    assert_string_equal(parsed.kind, "memory");
    assert_int_equal(parsed.time_ns, NOON_NS);
    assert_int_equal(parsed.pid, 812);
    assert_int_equal(parsed.process_id, 0xc0ffee);
    assert_int_equal(parsed.sequence, 42);
}

static void stamps_agree_with_libc_on_every_day(void **state)
{
    (void)state;
    const char *long_service = scratch_text("%0300d", 0);
    for (time_t seconds = 0; seconds < INT64_C(9200000000); seconds += 86400 - 1009) {
        char name[FOLDER_NAME_SIZE], stamp[32];
        struct tm utc;
        struct folder_name parsed;
        strftime(stamp, sizeof stamp, ".%Y%m%dT%H%M%SZ.", gmtime_r(&seconds, &utc));
        folder_name_format(name,
                           &(struct folder_file){long_service, "mutex", UINT32_MAX, UINT64_MAX,
                                                 UINT32_MAX, seconds * NS_PER_SECOND, 0, 0});
        assert_contains(name, stamp);
        assert_true(folder_name_parse(name, &parsed));
        assert_int_equal(parsed.time_ns, seconds * NS_PER_SECOND);
    }
}

static void other_names_do_not_parse(void **state)
{
    (void)state;
    struct folder_name parsed;
    for (const char *const *name =
             STRINGS("", ".", "..", "heap.pb.gz", "a.cpu.", "a.cpu.99999999999999999999999T",
                     "a.cpu.20260131T120000Z.1-0000000000000001.000001.pb.gz.bak",
                     "a.cpu.20260231T120000Z.1-0000000000000001.000001.pb.gz",
                     "a.cpu.20261331T120000Z.1-0000000000000001.000001.pb.gz",
                     "a.cpu.20260131T120000Z.4294967297-0000000000000001.000001.pb.gz",
                     "copy of a.cpu.20260131T120000Z.1-0000000000000001.000001.pb.gz");
         *name; name++)
        require(!folder_name_parse(*name, &parsed), "%s parses", *name);
}

static void the_folder_is_made_at_the_first_write_and_again_if_removed(void **state)
{
    (void)state;
    const char *top = scratch_folder(), *path = scratch_text("%s/a/b", top);
    assert_int_equal(chdir(top), 0);
    struct folder *folder = create("a//b/", 1000);
    assert_int_equal(chdir("/"), 0);
    assert_int_equal(count_entries(top), 0);
    for (uint32_t sequence = 0; sequence < 2; sequence++) {
        assert_true(write_file(folder, 1, sequence, 7));
        assert_string_equal(scratch_read(path_of(path, 1, sequence), NULL), "profile");
        assert_int_equal(unlink(path_of(path, 1, sequence)), 0);
        assert_int_equal(rmdir(path), 0);
    }
    assert_string_equal(logged, "");
    folder_destroy(folder);
}

static void only_our_oldest_files_go_and_scans_are_rare(void **state)
{
    (void)state;
    const char *path = scratch_folder(), *foreign = scratch_text("%s/heap.pb.gz", path);
    scratch_write(foreign, "mine", 4);
    struct folder *folder = create(path, 640 * block_size());
    scans = 0;
    for (uint32_t sequence = 0; sequence < 1000; sequence++)
        assert_true(write_file(folder, 1, sequence, 100));
    assert_in_range(scans, 1, 1000 / (640 / 16) + 1);
    assert_int_equal(count_entries(path), 640 + 1);
    assert_int_equal(access(foreign, F_OK), 0);
    assert_int_equal(access(path_of(path, 1, 360), F_OK), 0);
    assert_int_equal(access(path_of(path, 1, 359), F_OK), -1);
    folder_destroy(folder);
}

static void a_folder_far_over_its_limit_is_cut_down_at_once(void **state)
{
    (void)state;
    const char *path = folder_of_old_files(4500);
    struct folder *folder = create(path, 3 * block_size());
    assert_true(write_file(folder, 2, 5000, 10));
    assert_int_equal(count_entries(path), 3);
    assert_int_equal(access(path_of(path, 1, 4498), F_OK), 0);
    assert_int_equal(access(path_of(path, 1, 4499), F_OK), 0);
    folder_destroy(folder);
}

static void run_short_program(const char *path, uint64_t limit, uint64_t process, uint32_t sequence)
{
    struct folder *folder = create(path, limit);
    assert_true(write_file(folder, process, sequence, 100));
    folder_destroy(folder);
}

static void a_short_program_only_glances_at_a_large_folder(void **state)
{
    (void)state;
    const char *path = folder_of_old_files(5000);
    entries_read = 0;
    run_short_program(path, 1 << 30, 2, 5000);
    assert_in_range(entries_read, 1, 1100);
    assert_int_equal(count_entries(path), 5001);
}

/* One in 30 draws the scan. That 300 in a row do not has a chance of e^-10. */
static void short_programs_together_keep_a_large_folder_near_the_limit(void **state)
{
    (void)state;
    enum { FILES = 64 * 30 };
    const char *path = folder_of_old_files(FILES);
    uint64_t seed = 1, limit = FILES * block_size();
    for (uint32_t program = 0; program < 400; program++) {
        run_short_program(path, limit, test_random(&seed), FILES + program);
        if (program % 50 == 49)
            assert_in_range(count_entries(path), FILES, FILES + 300);
    }
    assert_int_equal(access(path_of(path, 1, 0), F_OK), -1);
    assert_int_equal(access(path_of(path, 1, 400), F_OK), 0);
}

static void writers_that_share_a_folder_keep_it_near_the_limit(void **state)
{
    (void)state;
    enum { WRITERS = 4, FILES = 320 };
    const char *path = scratch_folder();
    struct folder *folders[WRITERS];
    for (size_t i = 0; i < WRITERS; i++)
        folders[i] = create(path, FILES * block_size());
    for (uint32_t sequence = 0; sequence < 300; sequence++) {
        for (size_t i = 0; i < WRITERS; i++)
            assert_true(write_file(folders[i], i, sequence, 100));
        size_t written = (sequence + 1) * WRITERS;
        assert_in_range(count_entries(path), written < FILES ? written : FILES,
                        FILES + WRITERS * (FILES / 16 + 1));
    }
    for (size_t i = 0; i < WRITERS; i++)
        folder_destroy(folders[i]);
}

static void processes_with_equal_pids_write_at_once_and_lose_nothing(void **state)
{
    (void)state;
    const char *path = scratch_text("%s/a/b/c", scratch_folder());
    uint64_t block = block_size();
    for (uint64_t process = 0; process < 4; process++) {
        if (fork() != 0)
            continue;
        struct folder *folder = create(path, 256 * block);
        for (uint32_t sequence = 0; sequence < 50; sequence++)
            write_file(folder, process, sequence, 100);
        _exit(*logged != '\0');
    }
    for (int status; wait(&status) > 0;)
        assert_int_equal(status, 0);
    assert_int_equal(count_entries(path), 200);
}

static void temporary_files_go_only_once_abandoned(void **state)
{
    (void)state;
    const char *path = scratch_folder(), *old = scratch_text("%s/.smolder-a.tmp", path),
               *fresh = scratch_text("%s/.smolder-b.tmp", path);
    scratch_write(old, "", 0);
    scratch_write(fresh, "", 0);
    assert_int_equal(utimensat(AT_FDCWD, old, (struct timespec[2]){{1, 0}, {1, 0}}, 0), 0);
    struct folder *folder = create(path, 1000);
    assert_true(write_file(folder, 1, 0, 10));
    assert_int_equal(access(old, F_OK), -1);
    assert_int_equal(access(fresh, F_OK), 0);
    folder_destroy(folder);
}

static void a_full_disk_gives_one_line_no_part_of_a_file_and_a_line_on_recovery(void **state)
{
    (void)state;
    const char *path = scratch_folder();
    struct folder *folder = create(path, 1 << 20);
    size_t written = 0;
    disk_is_full = true;
    for (uint32_t sequence = 0; sequence < 5; sequence++)
        written += write_file(folder, 1, sequence, 100);
    disk_is_full = false;
    assert_int_equal(written + count_entries(path), 0);
    assert_true(write_file(folder, 1, 5, 100) && write_file(folder, 1, 6, 100));
    assert_string_equal(
        logged, scratch_text("smolder: cannot write profiles to %s: No space left on device; free "
                             "some space\n"
                             "smolder: writing profiles to %s works again; 5 lost meanwhile\n",
                             path, path));

    for (uint32_t sequence = 7; sequence < 100; sequence++) {
        disk_is_full = sequence % 2;
        write_file(folder, 1, sequence, 100);
    }
    disk_is_full = false;
    assert_int_equal(scratch_count(logged, "\n"), 5);
    folder_destroy(folder);
}

static void a_read_only_folder_gives_one_line_and_one_on_recovery(void **state)
{
    (void)state;
    const char *path = scratch_folder();
    struct folder *folder = create(scratch_text("%s/new", path), 1000);
    assert_int_equal(chmod(path, 0555), 0);
    setfsuid(65534); /* root may write anywhere; for others this does nothing */
    bool wrote = write_file(folder, 1, 0, 10) || write_file(folder, 1, 1, 10);
    setfsuid(geteuid());
    assert_false(wrote);
    assert_int_equal(scratch_count(logged, "\n"), 1);
    assert_contains(logged, "Permission denied; set SMOLDER_OUTPUT");
    assert_int_equal(chmod(path, 0755), 0);
    assert_true(write_file(folder, 1, 2, 10));
    assert_contains(logged, "works again; 2 lost");
    folder_destroy(folder);
}

static void the_file_size_limit_gives_one_line_and_no_signal(void **state)
{
    (void)state;
    const char *path = scratch_folder();
    struct folder *folder = create(path, 1 << 20);
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){1024, before.rlim_max});
    for (uint32_t sequence = 0; sequence < 10; sequence++)
        write_file(folder, 1, sequence, 1024 + sequence % 2);
    setrlimit(RLIMIT_FSIZE, &before);
    assert_int_equal(count_entries(path), 5);
    assert_int_equal(scratch_count(logged, "\n"), 1);
    assert_contains(logged, "ulimit -f");
    assert_true(write_file(folder, 1, 10, 2000));
    assert_contains(logged, "works again");
    folder_destroy(folder);
}

static void a_profile_larger_than_the_folder_removes_nothing(void **state)
{
    (void)state;
    const char *path = scratch_folder();
    struct folder *folder = create(path, 1000);
    assert_true(write_file(folder, 1, 0, 1000));
    assert_false(write_file(folder, 1, 1, 1001));
    assert_int_equal(access(path_of(path, 1, 0), F_OK), 0);
    assert_contains(logged, "the folder's size limit");
    folder_destroy(folder);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_hold_a_safe_service_and_parse_back),
        cmocka_unit_test(stamps_agree_with_libc_on_every_day),
        cmocka_unit_test(other_names_do_not_parse),
        cmocka_unit_test(the_folder_is_made_at_the_first_write_and_again_if_removed),
        cmocka_unit_test(only_our_oldest_files_go_and_scans_are_rare),
        cmocka_unit_test(a_folder_far_over_its_limit_is_cut_down_at_once),
        cmocka_unit_test(a_short_program_only_glances_at_a_large_folder),
        cmocka_unit_test(short_programs_together_keep_a_large_folder_near_the_limit),
        cmocka_unit_test(writers_that_share_a_folder_keep_it_near_the_limit),
        cmocka_unit_test(processes_with_equal_pids_write_at_once_and_lose_nothing),
        cmocka_unit_test(temporary_files_go_only_once_abandoned),
        cmocka_unit_test(a_full_disk_gives_one_line_no_part_of_a_file_and_a_line_on_recovery),
        cmocka_unit_test(a_read_only_folder_gives_one_line_and_one_on_recovery),
        cmocka_unit_test(the_file_size_limit_gives_one_line_and_no_signal),
        cmocka_unit_test(a_profile_larger_than_the_folder_removes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
