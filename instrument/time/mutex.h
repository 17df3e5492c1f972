/* Contended waits for pthread mutexes and read-write locks. */
#pragma once

#include <stdbool.h>

/* Points the hooks at our versions, or straight at libc's. The first call asks the loader. */
void mutex_switch(bool on);
