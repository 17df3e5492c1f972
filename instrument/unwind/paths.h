/* Finds the file behind a module. Both functions fill in a description's path and stat fields. */
#pragma once

#include <stdbool.h>

#include "instrument/segment/frame.h"

/* Notes what the program may later change: its folder, and its view of /proc. `code` is any
 * address in the executable. Context: start-up. */
void paths_prepare(uintptr_t code);

/* Context: a workspace. */
void paths_describe_program(struct module_description *description);
/* `name` is the loader's, and `code` any address in the file's mapping. */
void paths_describe_library(struct module_description *description, const char *name,
                            uintptr_t code, bool loaded_at_start);
