/* The hooks that start threads. */
#pragma once

void create_find_next(void);
