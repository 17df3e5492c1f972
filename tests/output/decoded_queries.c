#include "tests/output/decoded.h"

#include <inttypes.h>
#include <stdio.h>

#include "tests/support/scratch.h"
#include "tests/support/test.h"

static bool has_function(const struct decoded *trace, const struct decoded_allocation *allocation,
                         const char *function)
{
    for (size_t i = 0; i < allocation->depth; i++) {
        const struct decoded_location *location = &trace->locations[allocation->stack[i]];
        for (size_t k = 0; k < location->frame_count; k++) {
            if (strcmp(location->frames[k].function, function) == 0)
                return true;
        }
    }
    return false;
}

struct decoded_totals decoded_totals(const struct decoded *trace, const char *function)
{
    struct decoded_totals totals = {0};
    for (size_t i = 0; i < trace->allocation_count; i++) {
        const struct decoded_allocation *allocation = &trace->allocations[i];
        if (function && !has_function(trace, allocation, function))
            continue;
        double bytes = (double)allocation->samples / trace->sample_rate * 8;
        totals.allocations++;
        totals.bytes += bytes;
        totals.live_allocations += !allocation->freed;
        totals.live_bytes += allocation->freed ? 0 : bytes;
    }
    return totals;
}

static const char *close_text(FILE *out, char **text)
{
    fclose(out);
    const char *kept = scratch_text("%s", *text);
    free(*text);
    return kept;
}

const char *decoded_stack(const struct decoded *trace, size_t allocation)
{
    require(allocation < trace->allocation_count, "there is no allocation %zu", allocation);
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    require(out, "out of memory");
    const char *separator = "";
    for (size_t i = 0; i < trace->allocations[allocation].depth; i++) {
        const struct decoded_location *location =
            &trace->locations[trace->allocations[allocation].stack[i]];
        for (size_t k = 0; k < location->frame_count; k++, separator = ";")
            fprintf(out, "%s%s", separator, location->frames[k].function);
    }
    return close_text(out, &text);
}

static void dump_allocation(FILE *out, const struct decoded *trace,
                            const struct decoded_allocation *allocation)
{
    static const char *const sources[] = {"alloc", "alloc_major", "alloc_ext"};
    fprintf(out, "%s %" PRIu64 " len=%" PRIu64 " % 4d:", sources[allocation->source],
            allocation->samples, allocation->words, (int)allocation->prefix);
    for (size_t i = 0; i < allocation->depth; i++) {
        const struct decoded_location *location = &trace->locations[allocation->stack[i]];
        if (location->frame_count == 0)
            fprintf(out, " $%" PRIu64, location->code);
        for (size_t k = 0; k < location->frame_count; k++) {
            const struct decoded_frame *frame = &location->frames[k];
            fprintf(out, " %s@%s:%u:%u-%u", frame->function, frame->file, frame->line,
                    frame->start_column, frame->end_column);
        }
    }
}

const char *decoded_dump(const struct decoded *trace)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    require(out, "out of memory");
    for (size_t i = 0; i < trace->event_count; i++) {
        const struct decoded_event *event = &trace->events[i];
        fprintf(out, "%010" PRIu64 " %010zu ", event->time_us, event->allocation);
        if (event->kind == DECODED_ALLOC)
            dump_allocation(out, trace, &trace->allocations[event->allocation]);
        else
            fputs(event->kind == DECODED_PROMOTE ? "promote" : "collect", out);
        fputc('\n', out);
    }
    return close_text(out, &text);
}
