/* A shared library that holds the unwinder, as libsmolder.so does. */
#pragma once

/* Prints "LABEL:" and the module of each frame, or its marker's number. */
__attribute__((visibility("default"))) void guest_print_stack(const char *label);
__attribute__((visibility("default"))) void guest_call(void (*function)(void));
