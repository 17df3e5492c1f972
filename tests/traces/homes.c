#include "tests/traces/homes.h"

enum { MAX_WORDS = 16 };

static void append(const char **list, const char *const *words)
{
    size_t count = 0;
    while (list[count])
        count++;
    for (; words && *words; words++) {
        require(count + 1 < MAX_WORDS, "too many words");
        list[count++] = *words;
    }
}

struct stay stay_begin(enum home home, struct destination destination, const char *const *argv,
                       const char *const *settings)
{
    struct stay stay = {.home = home, .rig = rig_plan()};
    const char *words[MAX_WORDS] = {0}, *variables[MAX_WORDS] = {0};
    const char *const *flags =
        destination.value ? STRINGS(destination.flag, destination.value) : NULL;
    if (home == LAUNCHER) {
        const char *command = SMOLDER_COMMAND;
        append(words, STRINGS(command, "run", "--output", stay.rig.output));
        append(words, flags);
        append(words, STRINGS("--"));
    } else if (home != INSIDE) {
        rig_start(&stay.rig, home == SIDECAR_OWN ? flags : NULL);
        append(variables, STRINGS(scratch_text("SMOLDER_SIDECAR=%s", stay.rig.socket)));
    }
    if (destination.value && (home == INSIDE || home == SIDECAR))
        append(variables, STRINGS(scratch_text("%s=%s", destination.variable, destination.value)));
    append(words, argv);
    append(variables, settings);
    stay.program = child_start(words, variables);
    return stay;
}

void stay_end(struct stay *stay, int status)
{
    child_wait(&stay->program);
    require(stay->program.status == status, "in home %d, status %d:\n%s", stay->home,
            stay->program.status, stay->program.err);
    stay->log = stay->program.err;
    if (stay->home >= SIDECAR) {
        rig_stop(&stay->rig);
        stay->log = stay->rig.sidecar.err;
    }
}

long stay_number(const struct stay *stay, const char *word)
{
    const char *found = strstr(child_await_text(stay->program.out_path, word), word);
    require(found, "no \"%s\"", word);
    return strtol(found + strlen(word), NULL, 10);
}

const char *stay_file(const struct stay *stay, const char *name)
{
    return scratch_text("%s/%s", stay->program.folder, name);
}
