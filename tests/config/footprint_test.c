/* Loading runs inside someone else's program, perhaps before its allocator is ready. */
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/config/loading.h"

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *block, size_t size);

static volatile size_t allocations;

#define EXPORTED __attribute__((visibility("default")))

EXPORTED void *malloc(size_t size)
{
    allocations++;
    return __libc_malloc(size);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    allocations++;
    return __libc_calloc(count, size);
}

EXPORTED void *realloc(void *block, size_t size)
{
    allocations++;
    return __libc_realloc(block, size);
}

/* Takes each parser down a path that logs. */
static void *load_troubled(void *file)
{
    load_in_program(STRINGS(file, "PYROSCOPE_SERVER_ADDRESS=u:p@host", "SMOLDER_OUPUT=x",
                            "PYROSCOPE_HTTP_HEADERS={\"A\":\"b\",\"C\":1}",
                            "PYROSCOPE_LABELS=a=1,__b=2", "SMOLDER_OUTPUT=relative",
                            "SMOLDER_CPU_SIGNAL=KILL", "SMOLDER_MAX_DEPTH=1",
                            "PYROSCOPE_AUTH_TOKEN_FILE=/"));
    return NULL;
}

static void loading_never_allocates(void **state)
{
    (void)state;
    const char *file = config_of("SMOLDER_SEED=x\nSMOLDER_SEDE=1\n");
    assert_int_not_equal(allocations, 0); /* libc's own calls are counted */
    allocations = 0;
    load_troubled((void *)file);
    settings_override(&loaded, &(struct setting_override){"SMOLDER_TRACE", "t", NULL}, 1, NULL);
    assert_int_equal(allocations, 0);
    assert_int_equal(scratch_count(logged, "\n"), 8);
}

static void loading_fits_a_small_stack(void **state)
{
    (void)state;
    static _Alignas(4096) unsigned char stack[256 * 1024];
    memset(stack, 0xa5, sizeof stack);
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, stack, sizeof stack);
    assert_int_equal(
        pthread_create(&thread, &attributes, load_troubled, (void *)config_of("SMOLDER_SEDE=1")),
        0);
    pthread_join(thread, NULL);
    size_t untouched = 0;
    while (stack[untouched] == 0xa5)
        untouched++;
    print_message("%zu bytes of stack, with the thread's own\n", sizeof stack - untouched);
    assert_in_range(sizeof stack - untouched, 1, 24 * 1024);
}

static void with_nothing_set_only_the_first_8_kib_are_touched(void **state)
{
    (void)state;
    size_t page = (size_t)getpagesize(), open = page > 8192 ? page : 8192;
    struct settings *settings =
        mmap(NULL, sizeof *settings + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_int_equal(mprotect(settings, open, PROT_READ | PROT_WRITE), 0);
    const char *const *variables = STRINGS("PATH=/bin", "HOME=/root");
    assert_int_equal(settings_load_in_program(settings, (char *const *)variables, NULL),
                     SETTINGS_GOOD);
    assert_false(settings_have_destination(settings));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(loading_never_allocates),
        cmocka_unit_test(loading_fits_a_small_stack),
        cmocka_unit_test(with_nothing_set_only_the_first_8_kib_are_touched),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
