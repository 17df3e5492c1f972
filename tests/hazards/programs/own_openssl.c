/* A program that exports functions with the names of OpenSSL's and zlib's. */
#include <dlfcn.h>

#include "tests/hazards/programs/scenario.h"

#define IMPOSTOR(name)                                      \
    __attribute__((visibility("default"))) void name(void); \
    void name(void)                                         \
    {                                                       \
        CHECK(!#name " is called by the program alone");    \
    }

IMPOSTOR(OPENSSL_init_crypto)
IMPOSTOR(OPENSSL_init_ssl)
IMPOSTOR(SSL_CTX_new)
IMPOSTOR(CRYPTO_malloc)
IMPOSTOR(curl_multi_init)
IMPOSTOR(deflate)

SCENARIO(exports_its_own_openssl)
{
    flush_profiles();
    printf("%d %d\n", !dlsym(RTLD_DEFAULT, "curl_easy_init"), !dlsym(RTLD_DEFAULT, "SSL_new"));
}
