/* Programs for the sanitizers and Valgrind. */
#include <dlfcn.h>
#include <sys/stat.h>

#include "instrument/include/smolder.h"
#include "tests/hazards/programs/scenario.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int channel[2];
static volatile int shared;

NAMED void *checked_work(void *unused)
{
    for (int i = 0; i < 10; i++) {
        churn(10, 1 << 16);
        pthread_mutex_lock(&mutex);
        burn(5);
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

static void *send_value(void *unused)
{
    shared = 1;
    CHECK(write(channel[1], "", 1) == 1);
    return unused;
}

static void use_the_api(void)
{
    __typeof__(smolder_get_stats) *get_stats = dlsym(RTLD_DEFAULT, "smolder_get_stats");
    struct smolder_stats stats;
    stats.size = sizeof stats;
    CHECK(!get_stats || (get_stats(&stats) == SMOLDER_OK && stats.running));
}

static void fork_and_start_a_thread(void)
{
    pid_t child = fork();
    if (child == 0) {
        join_thread(start_thread(checked_work, NULL));
        exit(0);
    }
    CHECK(await_child(child) == 0);
}

SCENARIO(forks_while_the_agent_runs)
{
    flush_profiles();
    fork_and_start_a_thread();
}

SCENARIO(is_correct)
{
    fork_and_start_a_thread();
    pthread_t thread = start_thread(checked_work, NULL);
    checked_work(NULL);
    join_thread(thread);

    /* Only the pipe orders these, while an agent inside opens and closes the same numbers. */
    char byte;
    CHECK(pipe(channel) == 0);
    thread = start_thread(send_value, NULL);
    flush_profiles();
    CHECK(read(channel[0], &byte, 1) == 1 && shared++ == 1);
    join_thread(thread);
    use_the_api();
}

/* A path, and the name of a module, are blocks that end with their text. */
SCENARIO(has_texts_on_the_heap)
{
    char *path = strdup("/");
    struct stat status;
    CHECK(stat(path, &status) == 0);
    free(path);
    CHECK(dlopen("libm.so.6", RTLD_NOW));
    burn(50);
}

static void *race(void *unused)
{
    shared++;
    return unused;
}

/* Each checker finds one of these. */
SCENARIO(is_faulty)
{
    burn(20);
    pthread_t thread = start_thread(race, NULL);
    usleep(50000);
    race(NULL);
    join_thread(thread);
    volatile char *volatile block = malloc(8);
    // NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult)
    if (block[0] + block[shared * 4L] == 100)
        puts("garbage");
    free((void *)block);
}
