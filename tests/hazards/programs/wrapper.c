/* Another tool's malloc wrapper, whose look-up allocates, as does its constructor. */
#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#define EXPORT __attribute__((visibility("default")))

void *__libc_malloc(size_t size);

static char *from_look_up, *from_constructor;

EXPORT void *malloc(size_t size)
{
    static void *(*next)(size_t);
    static bool looking;
    if (!next && !looking) {
        looking = true;
        from_look_up = calloc(1, 100);
        free(strdup(dlsym(RTLD_NEXT, "no_such_function") ? "" : dlerror()));
        next = dlsym(RTLD_NEXT, "malloc");
    }
    return next ? next(size) : __libc_malloc(size);
}

__attribute__((constructor)) static void begin(void)
{
    from_constructor = malloc(1 << 20);
}

__attribute__((destructor)) static void end(void)
{
    free(realloc(from_look_up, 1000));
    free(from_constructor);
}
