#include "config/suggest.h"

#include <stdint.h>

enum { LONGEST_NAME = 63 };

static bool alike(char a, char b)
{
    return ascii_lower(a) == ascii_lower(b) || (a == '-' && b == '_') || (a == '_' && b == '-');
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

size_t suggest_distance(struct slice a, struct slice b)
{
    size_t height = slice_length(a), width = slice_length(b);
    if (height > LONGEST_NAME || width > LONGEST_NAME)
        return SIZE_MAX;
    uint8_t rows[3][LONGEST_NAME + 1] = {{0}};
    for (size_t i = 0; i <= height; i++) {
        uint8_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        for (size_t j = 0; j <= width; j++) {
            size_t edits = i + j;
            if (i > 0 && j > 0)
                edits = least(least(above[j], row[j - 1]) + 1,
                              above[j - 1] + !alike(a.start[i - 1], b.start[j - 1]));
            if (i > 1 && j > 1 && alike(a.start[i - 1], b.start[j - 2]) &&
                alike(a.start[i - 2], b.start[j - 1]))
                edits = least(edits, two_above[j - 2] + 1);
            row[j] = (uint8_t)edits;
        }
    }
    return rows[height % 3][width];
}

void suggest_offer(struct suggestion *suggestion, struct slice typed, const char *known,
                   const char *answer)
{
    enum { ABBREVIATION = 4 }; /* ranks behind every slip */
    size_t length = slice_length(typed), shorter = least(length, strlen(known));
    size_t distance = suggest_distance(typed, slice_of(known));
    if (distance > least(1 + length / 5, ABBREVIATION - 1)) {
        if (shorter < 3 || suggest_distance((struct slice){typed.start, typed.start + shorter},
                                            (struct slice){known, known + shorter}) != 0)
            return;
        distance = ABBREVIATION;
    }
    if (!suggestion->best || distance < suggestion->distance)
        *suggestion = (struct suggestion){answer, distance};
}
