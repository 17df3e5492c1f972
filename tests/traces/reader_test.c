#include <stdio.h>

#include "tests/support/scratch.h"
#include "tests/support/test.h"
#include "tests/traces/area.h"
#include "tests/traces/fxt_decoded.h"

static struct bench bench;
static const char *path;
static uint64_t begin, end, instant;

static int set_up(void **state)
{
    (void)state;
    bench_open(&bench, path = scratch_text("%s/trace.fxt", scratch_folder()));
    begin = area_header(area_define(bench.area, PROBE_BEGIN, "slice", false), 2);
    end = area_header(area_define(bench.area, PROBE_END, "slice", false), 2);
    instant = area_header(area_define(bench.area, PROBE_INSTANT, "mark", false), 2);
    return 0;
}

static struct timeline_file *finish(void)
{
    assert_int_not_equal(probe_reader_drain(&bench.reader, PROBE_READ_LAST), PROBES_WAITING);
    bench_close(&bench);
    return fxt_decode(path);
}

static void chunks_are_read_in_their_order_and_given_back_empty(void **state)
{
    (void)state;
    AREA_FILL(bench.area, 70, 7, PROBE_CHUNK_CLOSED, begin, 1000);
    AREA_FILL(bench.area, 3, 7, PROBE_CHUNK_OPEN, end, 2500);
    assert_int_equal(probe_reader_drain(&bench.reader, PROBE_READ_SOME), PROBES_QUIET);
    assert_false(probe_bit(bench.area->busy, 70) || bench.area->words[70][0]);
    assert_true(probe_bit(bench.area->busy, 3));
    struct timeline_file *file = finish();
    assert_int_equal(file->count, 1);
    assert_int_equal(file->events[0].duration_ns, 1500);
    fxt_decoded_destroy(file);
}

static void an_unfinished_record_is_waited_for(void **state)
{
    (void)state;
    AREA_FILL(bench.area, 0, 7, PROBE_CHUNK_CLOSED, begin, 0, instant, 20);
    AREA_FILL(bench.area, 1, 7, PROBE_CHUNK_OPEN, end, 30);
    assert_int_equal(probe_reader_drain(&bench.reader, PROBE_READ_SOME), PROBES_WAITING);
    bench.area->words[0][1] = 10;
    struct timeline_file *file = finish();
    assert_int_equal(fxt_find(file, "slice")->duration_ns, 20);
    fxt_decoded_destroy(file);
}

static void what_a_dead_writer_left_is_stepped_over(void **state)
{
    (void)state;
    AREA_FILL(bench.area, 0, 7, PROBE_CHUNK_OPEN, begin, 5, 0, 0, instant, 10, end, 0, instant, 20);
    probe_reader_drain(&bench.reader, PROBE_READ_LAST);
    assert_int_equal(bench.reader.unreadable, 2);
    struct timeline_file *file = finish();
    assert_int_equal(fxt_count(file, "mark"), 2);
    assert_string_equal(fxt_find(file, "slice")->arguments, "cut_short=1 ");
    fxt_decoded_destroy(file);
}

static void nonsense_is_left_out(void **state)
{
    (void)state;
    uint32_t text = area_define(bench.area, PROBE_INSTANT, "text", true);
    AREA_FILL(bench.area, 0, 7, PROBE_CHUNK_CLOSED, area_header(9999, 2), 1, area_header(text, 3),
              2, 800, area_header(text, 2), 3, instant, 4, area_header(text, 4000), 5);
    struct timeline_file *file = finish();
    assert_int_equal(file->count, 1);
    assert_string_equal(file->events[0].name, "mark");
    fxt_decoded_destroy(file);
}

static void names_stay_right_past_the_formats_table(void **state)
{
    (void)state;
    enum { CHUNKS = 17, EACH = PROBE_CHUNK_WORDS / 2 };
    char name[16];
    for (uint32_t chunk = 0; chunk < CHUNKS; chunk++) {
        uint64_t words[PROBE_CHUNK_WORDS];
        for (uint32_t i = 0; i < EACH; i++) {
            snprintf(name, sizeof name, "%x", chunk * EACH + i);
            words[2 * i] = area_header(area_define(bench.area, PROBE_INSTANT, name, false), 2);
            words[2 * i + 1] = 1;
        }
        area_fill(bench.area, chunk, 7, PROBE_CHUNK_CLOSED, words, PROBE_CHUNK_WORDS);
    }
    AREA_FILL(bench.area, CHUNKS, 7, PROBE_CHUNK_OPEN, bench.area->words[0][0], 2);
    struct timeline_file *file = finish();
    assert_int_equal(file->count, CHUNKS * EACH + 1);
    for (size_t i = 0; i < file->count; i++)
        assert_int_equal(strtol(file->events[i].name, NULL, 16), i % (CHUNKS * EACH));
    fxt_decoded_destroy(file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(chunks_are_read_in_their_order_and_given_back_empty, set_up),
        cmocka_unit_test_setup(an_unfinished_record_is_waited_for, set_up),
        cmocka_unit_test_setup(what_a_dead_writer_left_is_stepped_over, set_up),
        cmocka_unit_test_setup(nonsense_is_left_out, set_up),
        cmocka_unit_test_setup(names_stay_right_past_the_formats_table, set_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
