/* Files and strings that last until the test program exits. Failures fail the test. */
#pragma once

#include <stddef.h>

/* A new empty folder that any user may write to. */
const char *scratch_folder(void);
__attribute__((format(printf, 1, 2))) const char *scratch_text(const char *format, ...);
/* The file's bytes and a terminator. `size` may be NULL. */
const char *scratch_read(const char *path, size_t *size);
void scratch_write(const char *path, const void *bytes, size_t size);
/* How often `part` occurs in `text`. */
size_t scratch_count(const char *text, const char *part);
