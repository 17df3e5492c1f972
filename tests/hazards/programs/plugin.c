/* Built several times, with another FUNCTION and FRAME_BYTES, so that the code has the same size
 * and different unwind rules. */
#include <dlfcn.h>
#include <stdlib.h>

#pragma GCC visibility push(default)
void *FUNCTION(size_t size);
void plugin_free(void *block);
void *plugin_open(const char *name);
#pragma GCC visibility pop

static _Thread_local volatile char storage[4096];

void *FUNCTION(size_t size)
{
    volatile char frame[FRAME_BYTES];
    frame[0] = storage[0];
    return malloc(size + frame[0]);
}

void plugin_free(void *block)
{
    free(block);
}

void *plugin_open(const char *name)
{
    return dlopen(name, RTLD_NOW);
}
