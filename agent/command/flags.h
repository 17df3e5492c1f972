/* The command line of the subcommands that take settings. */
#pragma once

#include "config/settings.h"
#include "config/table.h"

struct flags_command {
    const char *usage;    /* "Usage: smolder run ...\n\nWhat it does.\n" */
    const char *examples; /* lines indented by two spaces; may be NULL */
    unsigned owners;      /* enum setting_owner: whose settings have a flag here */
    bool takes_operands;  /* whether anything may follow the flags */
};

enum { FLAGS_PROCEED = -1 };

/* Reads flags up to "--" or the first other word, then loads `settings` from them, the environment
 * and the file. argv[0] is the subcommand's name. Returns FLAGS_PROCEED, with the index of the
 * first operand (argc if none) in `first_operand`, which may be NULL. Otherwise it has printed the
 * help or the problem, and returns the exit status. */
int flags_load(const struct flags_command *command, int argc, char **argv,
               struct settings *settings, int *first_operand);

/* Says what is wrong with the command line and where its help is. Returns EXIT_USAGE.
 * `subcommand` may be NULL. */
__attribute__((format(printf, 2, 3))) int flags_misuse(const char *subcommand, const char *format,
                                                       ...);

/* Whether argv[*index] is `flag`, as "--flag value" or "--flag=value". If so, *index is left on the
 * last word used and `value` is set, to NULL if it is missing. */
bool flags_take(const char *flag, int argc, char **argv, int *index, const char **value);

/* Prints a row's meaning, range and default, wrapped and indented by `indent` columns. The cursor
 * is already there. */
void flags_print_meaning(const struct setting *row, int indent);
