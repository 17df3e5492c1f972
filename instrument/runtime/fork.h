/* What happens around fork. Context: start-up. */
#pragma once

/* Looks up the fork that comes after our hook. */
void fork_find_next(void);
/* Registers the fork handlers, once. */
void fork_prepare(void);
