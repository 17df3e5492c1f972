/* Which setting a variable's name stands for, or was meant to. */
#pragma once

#include "config/table.h"

enum name_form { NAME_PLAIN, NAME_WITH_FILE, NAME_UPPERCASE };

/* NULL if the name is not ours. */
const struct setting *names_find(struct slice name, enum name_form *form);

/* Whether a name that names_find does not know looks meant for us, and not for another Pyroscope
 * SDK, say. If so, `meant` gets the closest setting's name, or NULL. */
bool names_is_mistake(struct slice name, bool in_file, const char **meant);
