/* Sampled blocks of the program's own pools and arenas. Context: under the lock. */
#pragma once

void pools_clear(void);
void pools_adopt(void);
