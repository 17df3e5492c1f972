#include "agent/report/folded.h"

#include <inttypes.h>
#include <string.h>

#include "agent/report/style.h"

struct folding {
    const struct stacks *stacks;
    const char **names; /* by location; equal names are one pointer */
};

/* Orders stacks by their names, from the root. */
static int by_names(const void *left, const void *right, void *context)
{
    const struct folding *folding = context;
    struct stack a = stacks_get(folding->stacks, *(const uint32_t *)left);
    struct stack b = stacks_get(folding->stacks, *(const uint32_t *)right);
    while (a.depth && b.depth) {
        const char *a_name = folding->names[a.frames[--a.depth]];
        const char *b_name = folding->names[b.frames[--b.depth]];
        if (a_name != b_name)
            return strcmp(a_name, b_name);
    }
    return (a.depth > 0) - (b.depth > 0);
}

/* A semicolon, as in Rust's [u8; 4], would split the frame in two. */
static bool print_name(FILE *out, const char *name)
{
    char *copy = strchr(name, ';') ? strdup(name) : NULL;
    for (char *at = copy; at && (at = strchr(at, ';'));)
        *at = ',';
    bool ok = copy || !strchr(name, ';');
    style_put(out, false, STYLE_PLAIN, copy ? copy : name);
    free(copy);
    return ok;
}

static bool print_line(FILE *out, const struct folding *folding, uint32_t index, int64_t value)
{
    struct stack stack = stacks_get(folding->stacks, index);
    for (size_t i = stack.depth; i-- > 0;) {
        if (!print_name(out, folding->names[stack.frames[i]]))
            return false;
        fputc(i ? ';' : ' ', out);
    }
    fprintf(out, "%" PRId64 "\n", value);
    return true;
}

bool folded_print(FILE *out, const struct report *report, const struct column *column)
{
    const struct stacks *stacks = &report->stacks;
    uint32_t location_count = stacks->names->locations.count;
    struct folding folding = {stacks, calloc((size_t)location_count + 1, sizeof(char *))};
    uint32_t *order = calloc((size_t)stacks->table.count + 1, sizeof *order);
    bool ok = folding.names && order;
    size_t count = 0;
    if (ok) {
        for (uint32_t location = 1; location <= location_count; location++)
            folding.names[location] = stacks_frame(stacks, location).name;
        for (uint32_t index = 0; index < stacks->table.count; index++)
            if (tally_get(&column->by_stack, index))
                order[count++] = index;
        qsort_r(order, count, sizeof *order, by_names, &folding);
    }
    int64_t value = 0;
    for (size_t i = 0; ok && i < count; i++) {
        value = amount_add(value, tally_get(&column->by_stack, order[i]));
        if (i + 1 < count && by_names(&order[i], &order[i + 1], &folding) == 0)
            continue;
        ok = value == 0 || print_line(out, &folding, order[i], value);
        value = 0;
    }
    free(folding.names);
    free(order);
    return ok;
}
