/* mlockall, while another thread maps memory for smolder. */
#include <linux/capability.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "instrument/os/memory_locks.h"
#include "instrument/os/own_memory.h"
#include "tests/support/test.h"

enum { ALLOWANCE = 8 << 20, SMALL = 256 << 10, ROUNDS = 500 };

static bool fits;
static _Atomic bool is_done;
static void *_Atomic ours;

static int become_an_ordinary_user(void **state)
{
    (void)state;
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct none[2] = {{0}};
    fits = setrlimit(RLIMIT_MEMLOCK, &(struct rlimit){ALLOWANCE, ALLOWANCE}) == 0 &&
           system_call(SYS_capset, &header, none) == 0 && mlockall(MCL_CURRENT) == 0;
    return munlockall();
}

static void need_allowance(void)
{
    if (!fits) {
        print_message("`ulimit -l` is under 8 MiB, or this program does not fit into that\n");
        skip();
    }
}

static pthread_t start(void *(*routine)(void *), size_t size)
{
    pthread_attr_t attributes;
    pthread_t id;
    pthread_attr_init(&attributes);
    pthread_attr_setstack(&attributes, system_map(SMALL), SMALL);
    assert_int_equal(pthread_create(&id, &attributes, routine, (void *)size), 0);
    pthread_attr_destroy(&attributes);
    return id;
}

static bool is_locked(const void *address)
{
    size_t page = processor_page_size();
    return system_call(SYS_msync, (uintptr_t)address & -page, page, MS_INVALIDATE) != 0;
}

static void *map_at(void *place, size_t size)
{
    return mmap(place, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

/* As if it were preempted halfway. */
static void *map_slowly(void *size)
{
    OWN_MEMORY_IN_FLUX;
    ours = map_at(NULL, (size_t)size);
    usleep(20000);
    own_memory_add(ours, (size_t)size);
    return NULL;
}

static void lock_beside_a_slow_mapping(size_t size)
{
    need_allowance();
    ours = NULL;
    pthread_t mapper = start(map_slowly, size);
    while (!ours)
        usleep(100);
    assert_int_equal(memory_locks_lock_all(MCL_CURRENT), 0);
    pthread_join(mapper, NULL);
    assert_false(is_locked(ours));
    unsigned char is_resident = 1;
    assert_true(mincore(ours, 1, &is_resident) == 0 && !(is_resident & 1));
    assert_true(is_locked(&mapper));
    memory_locks_unlock_all();
}

static void a_mapping_in_the_making_is_not_locked(void **state)
{
    (void)state;
    lock_beside_a_slow_mapping(SMALL);
}

static void a_mapping_in_the_making_is_not_counted(void **state)
{
    (void)state;
    lock_beside_a_slow_mapping(ALLOWANCE);
}

/* Each mapping alone would exceed the allowance. The pause leaves room for a look at them all. */
static void *map_and_unmap(void *size)
{
    while (!is_done) {
        void *start = system_map((size_t)size);
        usleep(50);
        system_unmap(start, (size_t)size);
        usleep(2000);
    }
    return NULL;
}

static void lock_often_beside(void *(*routine)(void *), size_t size, const void *programs)
{
    is_done = false;
    pthread_t mapper = start(routine, size);
    int failures = 0;
    for (int i = 0; i < ROUNDS; i++) {
        failures += memory_locks_lock_all(MCL_CURRENT) != 0 || !is_locked(programs);
        memory_locks_unlock_all();
    }
    is_done = true;
    pthread_join(mapper, NULL);
    assert_int_equal(failures, 0);
}

static void mappings_that_come_and_go_fail_no_call(void **state)
{
    need_allowance();
    lock_often_beside(map_and_unmap, ALLOWANCE, &state);
}

static void *map_and_unmap_in_place(void *size)
{
    while (!is_done) {
        own_memory_begin_flux();
        void *start = map_at(ours, (size_t)size);
        own_memory_add(start, (size_t)size);
        own_memory_end_flux(NULL);
        usleep(50);
        system_unmap(start, (size_t)size);
        usleep(2000);
    }
    return NULL;
}

/* The kernel lists the two as one mapping. */
static void the_neighbour_of_a_mapping_that_goes_is_locked(void **state)
{
    (void)state;
    need_allowance();
    char *both = map_at(own_memory_hint(2L * SMALL), 2L * SMALL);
    munmap(both, SMALL);
    ours = both;
    lock_often_beside(map_and_unmap_in_place, SMALL, both + SMALL);
}

static void a_thread_that_never_finishes_holds_nothing_up_for_ever(void **state)
{
    (void)state;
    need_allowance();
    OWN_MEMORY_IN_FLUX;
    assert_int_equal(memory_locks_lock_all(MCL_CURRENT), 0);
    assert_true(is_locked(&state));
    memory_locks_unlock_all();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mappings_that_come_and_go_fail_no_call),
        cmocka_unit_test(a_mapping_in_the_making_is_not_locked),
        cmocka_unit_test(a_mapping_in_the_making_is_not_counted),
        cmocka_unit_test(the_neighbour_of_a_mapping_that_goes_is_locked),
        cmocka_unit_test(a_thread_that_never_finishes_holds_nothing_up_for_ever),
    };
    return cmocka_run_group_tests(tests, become_an_ordinary_user, NULL);
}
