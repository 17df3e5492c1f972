/* Preloaded, it makes a look-up allocate enough to be sampled for sure. */
#include <dlfcn.h>
#include <netdb.h>
#include <stdlib.h>

__attribute__((visibility("default"))) int getaddrinfo(const char *name, const char *service,
                                                       const struct addrinfo *hints,
                                                       struct addrinfo **list)
{
    for (int i = 0; i < 100; i++) {
        void *volatile block = malloc(1 << 20);
        free(block);
    }
    __typeof__(getaddrinfo) *next = dlsym(RTLD_NEXT, "getaddrinfo");
    return next(name, service, hints, list);
}
