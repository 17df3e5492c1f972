/* How values and frames look on a terminal. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_DIM, STYLE_MORE, STYLE_LESS };

/* Returned by value, so that several fit in one printf. */
struct style_text {
    char text[48];
};

/* In human units where `unit` is bytes or a time, else a number such as "12,345". `with_sign`
 * puts "+" before a positive value. */
struct style_text style_value(int64_t value, const char *unit, bool with_sign);
/* "2026-01-31T12:00:00Z". */
struct style_text style_time(int64_t unix_ns);
/* Growth and shrinkage have a colour each, in a difference only. */
enum style style_of_change(int64_t value, bool difference);

/* Writes users' text, escaped. */
void style_put(FILE *out, bool colour, enum style style, const char *text);
/* "function  file:line", without the parts that are unknown. */
void style_put_frame(FILE *out, bool colour, const char *function, const char *file, uint32_t line);
