/* What `smolder run` gives the command, and what it gives back. */
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "tests/launcher/launcher.h"
#include "tests/standin/standin.h"

static const char service[] = SERVICE;

/* In the script, $0 is smolder, $1 the subject and $2 the service. */
static struct child shell(const char *script)
{
    return child_run(STRINGS("bash", "-c", script, smolder, subject, service),
                     STRINGS("SMOLDER_SAMPLE_BYTES=1"));
}

static void assert_ended(const struct child *child, int status)
{
    require(child->status == status, "status %d, not %d:\n%s", child->status, status, child->err);
}

static void assert_profiled(const struct child *child, const char *folder, int copies)
{
    assert_ended(child, 0);
    struct profiles *heap = profiles_load(scratch_text("%s/%s", child->folder, folder), "memory");
    assert_int_equal(profiles_flat(heap, "inuse_space", "hold_at_start"), copies * START_BYTES);
    profiles_destroy(heap);
}

static void it_ends_with_a_summary_and_a_page(void **state)
{
    (void)state;
    struct child child = shell("\"$0\" run -- \"$2\"");
    assert_profiled(&child, "smolder-profiles", 1);
    assert_string_equal(child.out, "ready\n");
    const char *live = strstr(child.err, "smolder: live at exit: 2.8"); /* with stdout's buffer */
    require(live, "the live heap is wrong or missing in:\n%s", child.err);
    assert_contains(live, "2.86 MiB 100%  hold_at_start  ");
    assert_contains(child.err, "service.c:");
    const char *page = strstr(child.err, "flame graph: ");
    require(page, "no page is named in:\n%s", child.err);
    page += strlen("flame graph: ");
    assert_contains(scratch_read(scratch_text("%.*s", (int)strcspn(page, "\n"), page), NULL),
                    "hold_at_start");
    assert_string_equal(shell("\"$0\" run --log error -- \"$2\"").err, "");
}

static void the_summary_is_whole_whatever_the_folder_lacks(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"--output-limit 4KiB", "first profiles have been deleted"},
        {"--output /dev/null/nowhere", "profiles could not be written"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct child child = shell(
            scratch_text("\"$0\" run %s -- sh -c '$0; $0; $0; $0' \"$2\" </dev/null", cases[i][0]));
        assert_ended(&child, 0);
        assert_contains(child.err, cases[i][1]);
        /* Allocated and peak. The four never lived at one moment. */
        assert_int_equal(scratch_count(child.err, "11.4 MiB 100%  hold_at_start"), 2);
        assert_contains(child.err, "held when they ended");
        assert_lacks(child.err, "no samples");
    }
}

static void with_a_server_it_uploads_silently_and_keeps_its_credentials(void **state)
{
    (void)state;
    struct standin *server =
        standin_start(&(struct standin_options){.user = "reader", .password = "sesame"});
    struct child child = shell(scratch_text(
        "echo PYROSCOPE_BASIC_AUTH_PASSWORD=sesame >config; \"$0\" run --config config --server %s "
        "--basic-auth-user reader --name web --exit-timeout 1m -- sh -c '\"$0\"; env; ls' \"$2\"",
        standin_url(server)));
    assert_ended(&child, 0);
    assert_string_equal(child.err, "");
    assert_contains(child.out, "PYROSCOPE_APPLICATION_NAME=web\n");
    assert_lacks(child.out, "sesame");
    assert_lacks(child.out, "reader");
    assert_lacks(child.out, "SMOLDER_CONFIG");
    assert_lacks(child.out, "smolder-profiles");
    assert_int_equal(standin_total(server, QUERY(.type = TYPE_ALLOC_SPACE, .service = "web",
                                                 .leaf = "hold_at_start")),
                     START_BYTES);
    standin_stop(server);
}

static void the_cap_on_processes_has_a_flag(void **state)
{
    (void)state;
    struct child child = shell("\"$0\" run --max-clients 1 -- bash -c '$0; true' \"$2\"");
    assert_ended(&child, 0);
    assert_contains(child.err, "too many");
}

static void statuses_are_those_of_a_shell(void **state)
{
    (void)state;
    static const struct {
        const char *script, *message;
        int status;
    } cases[] = {
        {"\"$0\" run sh -c 'exit 42'", "", 42},
        {"echo exit 3 >plain; chmod +x plain; \"$0\" run ./plain", "", 3},
        {"PATH=/bin \"$0\" run no-such-command", "no-such-command: command not found", 127},
        {"echo '#!/gone' >s; chmod +x s; \"$0\" run ./s", "its interpreter or loader", 127},
        {"touch data; \"$0\" run ./data", "./data: Permission denied", 126},
        {"\"$0\" run --", "needs a command", 2},
        {"\"$0\" run --interval 5 true", "--interval", 2},
        {"cp \"$0\" alone; ./alone run true", "cannot find libsmolder.so", 125},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        struct child child = shell(cases[i].script);
        assert_ended(&child, cases[i].status);
        assert_contains(child.err, cases[i].message);
        if (cases[i].message[0])
            assert_lacks(child.err, "samples");
    }
}

static void the_command_inherits_exactly_what_the_caller_gave(void **state)
{
    (void)state;
    static const char setup[] = "ulimit -Sn 200; umask 027; exec 7</ <&-; "
                                "env --ignore-signal=CHLD,HUP --block-signal=USR1,TERM";
    struct child plain = shell(scratch_text("%s \"$1\" state; exit", setup));
    struct child launched = shell(scratch_text("%s \"$0\" run \"$1\" state; exit", setup));
    assert_ended(&launched, 0);
    assert_contains(plain.out, "descriptor 7");
    assert_contains(plain.out, "Threads:\t1\n");
    assert_string_equal(launched.out, plain.out);
}

static void a_stream_that_the_command_closes_is_closed(void **state)
{
    (void)state;
    struct child child = shell("mkfifo over; \"$0\" run sh -c 'exec >&- 5>&-; read x <over' 5>&1 | "
                               "{ cat; echo >over; }");
    assert_ended(&child, 0);
}

static void descendants_are_profiled_unless_told_not_to(void **state)
{
    (void)state;
    struct child child = shell("\"$0\" run sh -c '\"$0\"; cd /; \"$0\"' \"$2\"");
    assert_profiled(&child, "smolder-profiles", 2);
    child = shell("\"$0\" run --follow-exec false sh -c '\"$0\"' \"$2\"");
    assert_profiled(&child, "smolder-profiles", 0);
    child = shell("\"$0\" run --enabled false sh -c 'echo \"[$LD_PRELOAD]\"; ls'");
    assert_string_equal(child.out, "[]\n");
}

static void a_program_with_the_wrong_token_is_turned_away(void **state)
{
    (void)state;
    struct child child = shell("\"$0\" run env SMOLDER_LAUNCH_TOKEN=guess \"$2\"");
    assert_profiled(&child, "smolder-profiles", 0);
    assert_contains(child.err, "not started by this launcher");
}

static void the_inner_of_two_launchers_gets_the_program(void **state)
{
    (void)state;
    struct child child = shell("LD_PRELOAD='libm.so.6 libdl.so.2' \"$0\" run --output outer \"$0\" "
                               "run --output inner sh -c 'echo $LD_PRELOAD; \"$0\"' \"$2\"");
    assert_profiled(&child, "inner", 1);
    assert_profiled(&child, "outer", 0);
    assert_int_equal(scratch_count(child.out, "libsmolder"), 1);
    assert_contains(child.out, "libsmolder.so.0:libm.so.6:libdl.so.2\n");
}

static void the_library_may_lie_in_a_folder_with_spaces_and_colons(void **state)
{
    (void)state;
    struct child child = shell("mkdir -p 'a b:c'/{bin,lib}; cp \"$0\" 'a b:c/bin'; "
                               "cp \"${0%/*}/../lib/libsmolder.so.0\" 'a b:c/lib'; "
                               "'./a b:c/bin/smolder' run sh -c '\"$0\" >&2; "
                               "printf %s \"${LD_PRELOAD%/lib/*}\"' \"$2\"");
    assert_profiled(&child, "smolder-profiles", 1);
    assert_contains(child.out, "/tmp/smolder-");
    assert_int_not_equal(access(child.out, F_OK), 0);
}

static void it_returns_before_a_daemon_and_its_agent_leaves_after(void **state)
{
    (void)state;
    struct child child = shell("log=$(\"$0\" run \"$2\" daemon 2>&1 3>&1); echo \"$log\"");
    assert_contains(child.out, "flame graph");
    const char *notice = strstr(child.out, "still running; process ");
    require(notice, "no agent is named in:\n%s", child.out);
    pid_t agent = (pid_t)strtol(notice + strlen("still running; process "), NULL, 10);
    assert_int_equal(getsid(agent), agent);

    /* The daemon has not connected yet. */
    scratch_write(scratch_text("%s/stop", child.folder), "", 0);
    scratch_write(scratch_text("%s/go", child.folder), "", 0);
    rig_await_end(agent);
    struct profiles *heap =
        profiles_load(scratch_text("%s/smolder-profiles", child.folder), "memory");
    assert_int_equal(profiles_flat(heap, "inuse_space", "hold_later"), LATER_BYTES);
    profiles_destroy(heap);
}

static void assert_runs_unprofiled(const char *script, const char *reason)
{
    struct child child = shell(script);
    if (child.status == TEST_SKIPPED)
        skip();
    assert_ended(&child, 0);
    assert_contains(child.out, "Threads:");
    assert_contains(child.err, reason);
}

static void a_static_program_runs_with_a_warning(void **state)
{
    (void)state;
    assert_runs_unprofiled("PATH=${1%/*}; \"$0\" run launcher_subject_static state",
                           "launcher_subject_static is linked statically");
    assert_runs_unprofiled(
        "ln -s \"$1_static\" i; echo '#! ./i state' >s; chmod +x s; \"$0\" run ./s",
        "./i is linked statically");
}

static void a_musl_program_runs_with_a_warning(void **state)
{
    (void)state;
    assert_runs_unprofiled("type musl-gcc >&2 || exit 77; musl-gcc -o subject '" SOURCE_DIR
                           "/tests/launcher/subject.c' && \"$0\" run ./subject state",
                           "is built for musl");
}

static void a_setuid_program_runs_with_a_warning(void **state)
{
    (void)state;
    struct statvfs volume;
    if (statvfs(scratch_folder(), &volume) != 0 || (volume.f_flag & ST_NOSUID))
        skip();
    assert_runs_unprofiled("grep -q 'NoNewPrivs:.0' /proc/self/status && cp \"$1\" subject && "
                           "chown nobody subject && chmod u+s subject || exit 77; "
                           "\"$0\" run ./subject state",
                           "is setuid");
}

/* Old sanitizer runtimes crash at random under address randomisation. */
static void a_program_with_address_sanitizer_still_runs(void **state)
{
    (void)state;
    struct child child = shell(
        "export ASAN_OPTIONS=detect_leaks=0; gcc -g -fsanitize=address -o service -I'" SOURCE_DIR
        "' '" SOURCE_DIR "/tests/sidecar/service.c' && setarch -R ./service || exit 77; "
        "setarch -R \"$0\" run ./service");
    if (child.status == TEST_SKIPPED)
        skip();
    assert_profiled(&child, "smolder-profiles", 1);
}

static void a_later_run_has_the_same_names_from_the_disk_cache(void **state)
{
    (void)state;
    struct child child = shell("export XDG_CACHE_HOME=$PWD/caches; "
                               "\"$0\" run --disk-cache 0 \"$2\" && [[ ! -e caches ]] && "
                               "\"$0\" run \"$2\" && ls caches/smolder/*.answers && "
                               "\"$0\" run --output again \"$2\"");
    assert_profiled(&child, "smolder-profiles", 2);
    assert_profiled(&child, "again", 1);

    child = shell("\"$0\" run --disk-cache-dir /dev/null \"$2\"");
    assert_profiled(&child, "smolder-profiles", 1);
    assert_contains(child.err, "names are not kept for later runs: cannot use /dev/null");
}

static void a_low_limit_on_file_sizes_is_named_with_one_that_works(void **state)
{
    (void)state;
    struct child child = shell("ulimit -f 100000; \"$0\" run \"$2\"");
    assert_ended(&child, 0);
    assert_contains(child.err, "limit on file sizes");
    assert_lacks(child.err, "sidecar");
    static const char advice[] = "raise ulimit -f to ";
    const char *found = strstr(child.err, advice);
    require(found, "no advice in:\n%s", child.err);
    long mebibytes = strtol(found + strlen(advice), NULL, 10);
    child = shell(scratch_text("ulimit -f %ld; \"$0\" run \"$2\"", mebibytes * 1024));
    assert_profiled(&child, "smolder-profiles", 1);
    assert_lacks(child.err, "ulimit");
}

static void a_broken_libcurl_costs_only_the_uploads(void **state)
{
    (void)state;
    static const char broken[] =
        "for name in libcurl{,-gnutls,-nss}.so.4; do echo >$name; done; LD_LIBRARY_PATH=$PWD "
        "\"$0\" run --server http://127.0.0.1:1";
    struct child child = shell(scratch_text("%s \"$2\"", broken));
    assert_ended(&child, 0);
    assert_contains(child.err, "pushing to a server needs libcurl");
    assert_contains(child.err, "the command runs unprofiled");
    child = shell(scratch_text("%s --output kept \"$2\"", broken));
    assert_contains(child.err, "pushing to a server needs libcurl");
    assert_profiled(&child, "kept", 1);
}

static void the_command_starts_without_libcurl(void **state)
{
    (void)state;
    struct child child = shell("ldd \"$0\"");
    assert_contains(child.out, "libc.so");
    assert_lacks(child.out, "libcurl");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_ends_with_a_summary_and_a_page),
        cmocka_unit_test(the_summary_is_whole_whatever_the_folder_lacks),
        cmocka_unit_test(with_a_server_it_uploads_silently_and_keeps_its_credentials),
        cmocka_unit_test(a_later_run_has_the_same_names_from_the_disk_cache),
        cmocka_unit_test(a_low_limit_on_file_sizes_is_named_with_one_that_works),
        cmocka_unit_test(a_broken_libcurl_costs_only_the_uploads),
        cmocka_unit_test(the_command_starts_without_libcurl),
        cmocka_unit_test(the_cap_on_processes_has_a_flag),
        cmocka_unit_test(statuses_are_those_of_a_shell),
        cmocka_unit_test(the_command_inherits_exactly_what_the_caller_gave),
        cmocka_unit_test(a_stream_that_the_command_closes_is_closed),
        cmocka_unit_test(descendants_are_profiled_unless_told_not_to),
        cmocka_unit_test(a_program_with_the_wrong_token_is_turned_away),
        cmocka_unit_test(the_inner_of_two_launchers_gets_the_program),
        cmocka_unit_test(the_library_may_lie_in_a_folder_with_spaces_and_colons),
        cmocka_unit_test(it_returns_before_a_daemon_and_its_agent_leaves_after),
        cmocka_unit_test(a_static_program_runs_with_a_warning),
        cmocka_unit_test(a_musl_program_runs_with_a_warning),
        cmocka_unit_test(a_setuid_program_runs_with_a_warning),
        cmocka_unit_test(a_program_with_address_sanitizer_still_runs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
