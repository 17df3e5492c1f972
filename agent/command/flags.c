#include "agent/command/flags.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "agent/command/commands.h"
#include "config/suggest.h"

enum { HELP_WIDTH = 100, HELP_INDENT = 30 };

int flags_misuse(const char *subcommand, const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    log_set_level(LOG_LEVEL_ERROR);
    log_error("%s", message);
    log_error("see \"smolder %s%s--help\"", subcommand ? subcommand : "", subcommand ? " " : "");
    return EXIT_USAGE;
}

bool flags_take(const char *flag, int argc, char **argv, int *index, const char **value)
{
    const char *word = argv[*index];
    size_t length = strlen(flag);
    if (strncmp(word, flag, length) != 0 || (word[length] && word[length] != '='))
        return false;
    if (word[length])
        *value = word + length + 1;
    else if (*index + 1 < argc && strncmp(argv[*index + 1], "--", 2) != 0)
        *value = argv[++*index];
    else
        *value = NULL;
    return true;
}

void flags_print_meaning(const struct setting *row, int indent)
{
    char range[80], text[512];
    bool ranged = setting_range(row, range, sizeof range)[0];
    if (row->initial)
        snprintf(text, sizeof text, "%s (%s%sdefault %s)", row->meaning, range, ranged ? "; " : "",
                 row->initial);
    else
        snprintf(text, sizeof text, "%s", row->meaning);
    int column = indent;
    for (struct slice rest = slice_of(text); !slice_empty(rest);) {
        struct slice word = slice_split(&rest, " ");
        int length = (int)slice_length(word);
        if (column > indent && column + 1 + length > HELP_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        column += printf("%s%.*s", column > indent ? " " : "", length, word.start);
    }
    putchar('\n');
}

static bool applies(const struct flags_command *command, const struct setting *row)
{
    /* Programs read SMOLDER_SIDECAR too, but those under the launcher get the launcher's. */
    unsigned owners = row == SETTING_OF(sidecar) ? OWNER_SIDECAR : row->owners;
    return row->flag && (owners & command->owners);
}

static void print_help(const struct flags_command *command)
{
    fputs(command->usage, stdout);
    if (command->examples)
        printf("\nExamples:\n%s", command->examples);
    const char *section = NULL;
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
        section = row->section ? row->section : section;
        if (!applies(command, row))
            continue;
        if (section)
            printf("\n%s:\n", section);
        section = NULL;
        int used = printf("  %s %s", row->flag, row->argument);
        printf("%*s", used < HELP_INDENT ? HELP_INDENT - used : 1, "");
        flags_print_meaning(row, HELP_INDENT);
    }
    puts("\nEach option is also an environment variable, and secrets are only that.\n"
         "\"smolder settings\" lists them all.");
}

/* The value after an equals sign is not repeated: it may be a secret. */
static int refuse_flag(const struct flags_command *command, const char *subcommand,
                       const char *word)
{
    int length = (int)strcspn(word, "=");
    struct slice typed = {word + strspn(word, "-"), word + length};
    struct suggestion suggestion = {0};
    suggest_offer(&suggestion, typed, "help", "--help");
    for (const struct setting *row = setting_table; row < setting_table + setting_count; row++) {
        const char *stem = strchr(row->name, '_') + 1;
        bool secret = (row->traits & TRAIT_SECRET) && (row->traits & TRAIT_FILE);
        if (secret && suggest_distance(typed, slice_of(stem)) == 0)
            return flags_misuse(subcommand,
                                "%.*s would show a secret to other users; set %s or %s_FILE",
                                length, word, row->name, row->name);
        if (applies(command, row)) {
            suggest_offer(&suggestion, typed, row->flag + strlen("--"), row->flag);
            suggest_offer(&suggestion, typed, stem, row->flag);
        } else if (row->flag && slice_is(typed, row->flag + strlen("--"))) {
            bool sidecars = row->owners & OWNER_SIDECAR;
            return flags_misuse(subcommand, "%s belongs to %s%s", row->flag,
                                sidecars ? "\"smolder sidecar\""
                                         : "each program; give the program ",
                                sidecars ? "" : row->name);
        }
    }
    if (suggestion.best)
        return flags_misuse(subcommand, "unknown option %.*s; did you mean %s?", length, word,
                            suggestion.best);
    return flags_misuse(subcommand, "unknown option %.*s", length, word);
}

static int read_flags(const struct flags_command *command, int argc, char **argv, int *index,
                      struct setting_override *overrides, size_t *count)
{
    for (; *index < argc && argv[*index][0] == '-' && argv[*index][1]; ++*index) {
        const char *word = argv[*index], *value = NULL;
        if (strcmp(word, "--") == 0) {
            ++*index;
            break;
        }
        if (strcmp(word, "-h") == 0 || strcmp(word, "--help") == 0) {
            print_help(command);
            return EXIT_SUCCESS;
        }
        const struct setting *row = setting_table, *end = setting_table + setting_count;
        while (row < end &&
               !(applies(command, row) && flags_take(row->flag, argc, argv, index, &value)))
            row++;
        if (row == end)
            return refuse_flag(command, argv[0], word);
        if (!value)
            return flags_misuse(argv[0], "%s needs a value: %s %s", row->flag, row->flag,
                                row->argument);
        overrides[(*count)++] = (struct setting_override){row->name, value, row->flag};
    }
    /* Not shown, as it may be a URL with a password. */
    if (*index < argc && !command->takes_operands)
        return flags_misuse(argv[0], "%s takes only options, and argument %d is not one", argv[0],
                            *index);
    return FLAGS_PROCEED;
}

static int load_settings(struct settings *settings, const struct setting_override *overrides,
                         size_t count)
{
    struct error problem;
    if (settings_load(settings, environ, overrides, count, &problem) == SETTINGS_GOOD)
        return FLAGS_PROCEED;
    if (settings->log == LOG_LEVEL_OFF) { /* a refusal to start still needs its reason */
        log_set_level(LOG_LEVEL_ERROR);
        log_error("%s", problem.message);
    }
    return EXIT_USAGE;
}

int flags_load(const struct flags_command *command, int argc, char **argv,
               struct settings *settings, int *first_operand)
{
    struct setting_override *overrides = calloc((size_t)argc, sizeof *overrides);
    if (!overrides) {
        log_error("out of memory");
        return EXIT_FAILURE;
    }
    size_t count = 0;
    int index = 1;
    int status = read_flags(command, argc, argv, &index, overrides, &count);
    if (status == FLAGS_PROCEED)
        status = load_settings(settings, overrides, count);
    free(overrides);
    if (first_operand)
        *first_operand = index;
    return status;
}
