/* Preloaded, it stands in for a name server that never answers. */
#include <netdb.h>
#include <unistd.h>

__attribute__((visibility("default"))) int getaddrinfo(const char *name, const char *service,
                                                       const struct addrinfo *hints,
                                                       struct addrinfo **list)
{
    (void)name, (void)service, (void)hints, (void)list;
    for (;;)
        pause();
}
