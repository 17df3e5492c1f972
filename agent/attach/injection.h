/* Has the visited thread load smolder's library, with no file in the process's file system: when
 * the loader opens a path in ATTACH_FOLDER, that call becomes memfd_create, and we fill the result.
 * Without us, the loader merely finds no file. */
#pragma once

#include "agent/attach/visit.h"

enum { INJECTION_FILES = 8 };

struct injection {
    /* The library and those that it loads, which the process may lack. A path may be NULL. */
    const char *paths[INJECTION_FILES];
    const char *due; /* the path for the call that is under way, or NULL */
    struct system_call original;
};

/* Finds the files. `library` must last. */
void injection_prepare(struct injection *injection, const char *library);
/* Answers the loader during the rest of the visit, or until it gets another observer. */
void injection_observe(struct injection *injection, struct visit *visit);
/* Overwrites the start of the visit's room. */
bool injection_load(struct visit *visit, struct error *error);
