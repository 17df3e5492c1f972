/* A new self-signed certificate for 127.0.0.1, localhost and STANDIN_NAME. */
#pragma once

#include <stdbool.h>

struct certificate {
    const char *pem, *key_pem;
    const char *path; /* of a file that holds `pem` */
};

struct certificate certificate_make(bool expired);
