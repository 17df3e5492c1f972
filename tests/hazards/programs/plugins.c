/* Libraries that come and go. */
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <stdatomic.h>

#include "tests/hazards/programs/scenario.h"

typedef void *allocator(size_t size);

static void *find(void *plugin, const char *name)
{
    void *function = dlsym(plugin, name);
    CHECK(function);
    return function;
}

SCENARIO(plugin_opens_its_sibling)
{
    CHECK(!dlopen("libhazard_second.so", RTLD_NOW));
    void *(*open_sibling)(const char *) = find(open_plugin("hazard_first", 0), "plugin_open");
    CHECK(open_sibling("libhazard_second.so") && open_sibling("$ORIGIN/libhazard_second.so"));
}

/* The blocks leak. */
SCENARIO(plugins_take_turns)
{
    flush_profiles(); /* or the agent's libraries might take the place */
    for (int i = 0; i < 4; i++) {
        void *plugin = open_plugin(i % 2 ? "hazard_second" : "hazard_first", 0);
        CHECK(
            ((allocator *)find(plugin, i % 2 ? "second_allocate" : "first_allocate"))(MARK_BYTES));
        dlclose(plugin);
    }
}

NAMED void *freed_unseen(void)
{
    return malloc(MARK_BYTES);
}

SCENARIO(deep_bound_plugin)
{
    flush_profiles();
    /* From the top of the heap, an address is sure to come back. */
    CHECK(mallopt(M_MMAP_MAX, 0) && mallopt(M_TRIM_THRESHOLD, 1 << 30));
    void *plugin = open_plugin("hazard_first", RTLD_DEEPBIND);
    allocator *allocate = find(plugin, "first_allocate");
    void (*release)(void *) = find(plugin, "plugin_free");
    free(allocate(100));
    for (int i = 0; i < 10; i++)
        release(freed_unseen());
    free(freed_unseen());
}

SCENARIO(late_load_and_unload)
{
    void *profiler = load_profiler();
    CHECK(!profiler || dlclose(profiler) == 0);
    burn(200);
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(await_child(child) == 0);
}

static atomic_bool enough;

static int allocate_under_lock(struct dl_phdr_info *module, size_t size, void *unused)
{
    (void)module, (void)size, (void)unused;
    churn(1, 100000);
    return 0;
}

static void *walk_modules(void *unused)
{
    for (; !enough; usleep(100))
        dl_iterate_phdr(allocate_under_lock, NULL);
    return unused;
}

SCENARIO(busy_loader)
{
    pthread_t threads[] = {start_thread(walk_modules, NULL), start_thread(walk_modules, NULL)};
    for (int i = 0; i < 500; i++) {
        void *plugin = open_plugin("hazard_first", 0);
        free(((allocator *)find(plugin, "first_allocate"))(1 << 20));
        dlclose(plugin);
    }
    enough = true;
    join_thread(threads[0]);
    join_thread(threads[1]);
}

SCENARIO(cxx_plugin_unwinds)
{
    flush_profiles();
    void (*run)(size_t) = find(open_plugin("hazard_cxx", 0), "unwind_three_ways");
    run(SIZE_MAX / 2);
}

SCENARIO(plugin_file_is_replaced)
{
    copy_file(BUILD_DIR "/tests/lib/libhazard_first.so", "plugin.so");
    allocator *allocate = find(dlopen("./plugin.so", RTLD_NOW), "first_allocate");
    copy_file(BUILD_DIR "/tests/lib/libhazard_second.so", "new.so");
    CHECK(rename("new.so", "plugin.so") == 0);
    free(allocate(MARK_BYTES));
}

SCENARIO(plugin_file_is_truncated)
{
    copy_file(BUILD_DIR "/tests/lib/libhazard_first.so", "plugin.so");
    void *plugin = dlopen("./plugin.so", RTLD_NOW);
    void *block = ((allocator *)find(plugin, "first_allocate"))(MARK_BYTES);
    dlclose(plugin);
    CHECK(truncate("plugin.so", 100) == 0);
    flush_profiles();
    free(block);
}

SCENARIO(deletes_itself)
{
    CHECK(unlink("copy") == 0);
    free(malloc(MARK_BYTES));
}

SCENARIO(executable_is_deleted)
{
    copy_file("/proc/self/exe", "copy");
    CHECK(execl("./copy", "copy", "deletes_itself", NULL) == 0);
}
