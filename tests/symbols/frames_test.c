/* What is said about an address, for each way of building a program. */
#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <pthread.h>

#include "agent/symbols/demangling.h"
#include "tests/support/processor.h"
#include "tests/symbols/fixture.h"

struct subject {
    struct fixture fixture;
    struct symbolizer *symbolizer;
    struct symbol_file *file;
};

static struct subject open_subject(const char *name)
{
    struct subject subject = {.fixture = fixture_load(name)};
    subject.symbolizer = create_symbolizer((struct symbolizer_options){.open_paths = true});
    subject.file = fixture_acquire(subject.symbolizer, &subject.fixture);
    return subject;
}

static const char *names_of(const struct subject *subject, const char *label)
{
    return names_at(subject->symbolizer, subject->file,
                    fixture_site(&subject->fixture, label).address);
}

static const struct symbol *check_site(const struct subject *subject, const char *label,
                                       const char *names, const char *source)
{
    assert_string_equal(names_of(subject, label), names);
    struct site site = fixture_site(&subject->fixture, label);
    const struct symbol *symbols;
    size_t count = symbolizer_lookup(subject->symbolizer, subject->file, site.address, &symbols);
    for (size_t i = 0; i < count && i < 3; i++) {
        /* Clang writes a path relative to the build folder where it can. */
        const char *file = realpath(symbols[i].file, NULL);
        const char *expected =
            realpath(scratch_text(SOURCE_DIR "/tests/symbols/fixtures/%s", source), NULL);
        require(file && expected && strcmp(file, expected) == 0, "wrong file: %s", symbols[i].file);
        free((void *)file);
        free((void *)expected);
        assert_int_equal(symbols[i].line, site.lines[i]);
    }
    return symbols;
}

static void c_calls_get_their_functions_and_lines(void **state)
{
    struct subject subject = open_subject(*state);
    const struct symbol *symbols = check_site(&subject, "inlined", INLINED_C, "sites.c");
    assert_int_equal(symbols[2].start_line, fixture_site(&subject.fixture, "outer_start").lines[0]);
    check_site(&subject, "noreturn", "dying", "sites.c");
    check_site(&subject, "aliased", "shared", "sites.c");
    symbolizer_destroy(subject.symbolizer);
}

static void cxx_calls_get_qualified_names(void **state)
{
    struct subject subject = open_subject(*state);
    const struct symbol *symbols = check_site(&subject, "inlined", INLINED_CXX, "classes.cc");
    assert_string_equal(symbols[1].system_name, "_ZN4shop6BasketIiE3addERKii");
    assert_contains(symbols[2].system_name, "_ZNK4shop6BasketIiE4fillEid");
    symbolizer_destroy(subject.symbolizer);
}

static void symbols_alone_give_the_outer_function(void **state)
{
    struct subject subject = open_subject(*state);
    assert_string_equal(names_of(&subject, "inlined"), "outer");
    assert_string_equal(names_of(&subject, "aliased"), "shared");
    symbolizer_destroy(subject.symbolizer);
}

static void stubs_are_named_after_their_targets(void **state)
{
    struct subject subject = open_subject(*state);
    assert_string_equal(names_of(&subject, "stub"), "strlen@plt");
    uint64_t inside = fixture_site(&subject.fixture, "stub").address + 5;
    assert_string_equal(names_at(subject.symbolizer, subject.file, inside), "strlen@plt");
    symbolizer_destroy(subject.symbolizer);
}

static void stripped_code_is_named_by_its_unwind_entry(void **state)
{
    const char *name = *state;
    struct subject subject = open_subject(name);
    uint64_t start = fixture_site(&subject.fixture, "outer_start").address;
    assert_string_equal(names_of(&subject, "inlined"), scratch_text("%s+0x%" PRIx64, name, start));
    assert_string_equal(names_of(&subject, "noreturn"), "dying");
    assert_string_equal(names_at(subject.symbolizer, subject.file, 0x7654321),
                        scratch_text("%s+0x7654321", name));
    symbolizer_destroy(subject.symbolizer);
}

static void dropped_code_lends_neither_its_name_nor_its_lines(void **state)
{
    (void)state;
    struct subject subject = open_subject("gcc_dropped");
    assert_string_equal(names_of(&subject, "inlined"), INLINED_C);
    struct site site = fixture_site(&subject.fixture, "noreturn");
    uint32_t dropped_line = site.lines[0] + 9;
    for (uint64_t address = 0; address < site.address + 256; address++) {
        const struct symbol *symbols;
        symbolizer_lookup(subject.symbolizer, subject.file, address, &symbols);
        assert_string_not_equal(symbols->name, "dropped");
        assert_int_not_equal(symbols->line, dropped_line);
    }
    symbolizer_destroy(subject.symbolizer);
}

static const char *name_in_library(const char *library, const char *function, bool is_vdso)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    void *address = handle ? dlsym(handle, function) : NULL;
    struct link_map *map = NULL;
    if (!address || dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0 || !map) {
        skip();
        return "";
    }
    struct symbolizer *symbolizer =
        create_symbolizer((struct symbolizer_options){.open_paths = !is_vdso});
    struct symbol_file *file = symbolizer_acquire(
        symbolizer, &(struct symbol_identity){.path = is_vdso ? "[vdso]" : map->l_name});
    const struct symbol *symbols;
    size_t count = symbolizer_lookup(symbolizer, file, (uintptr_t)address - map->l_addr, &symbols);
    const char *name = scratch_text("%s", symbols[count - 1].name);
    symbolizer_destroy(symbolizer);
    return name;
}

static void libc_functions_go_by_their_public_names(void **state)
{
    (void)state;
    for (const char *const *name =
             STRINGS("malloc", "free", "calloc", "read", "pthread_mutex_lock");
         *name; name++)
        assert_string_equal(name_in_library("libc.so.6", *name, false), *name);
}

static void the_vdso_is_read_from_our_own_memory(void **state)
{
    (void)state;
    const char *symbol = ON_PROCESSOR("__vdso_clock_gettime", "__kernel_clock_gettime");
    assert_string_equal(name_in_library("linux-vdso.so.1", symbol, true),
                        ON_PROCESSOR("clock_gettime", "__kernel_clock_gettime"));
}

static void *look_up_on_thread(void *subject)
{
    /* The deepest nesting that each demangler takes on. */
    char nesting[1001] = "", name[NAME_SIZE];
    memset(nesting, 'P', sizeof nesting - 1);
    name_for_people(name, scratch_text("_Z1fI%siE", nesting), false);
    name_for_people(name, scratch_text("_RINvC1a1f%smE", nesting), false);
    return (void *)names_of(subject, "inlined");
}

static void the_stated_stack_is_enough(void **state)
{
    (void)state;
    struct subject subject = open_subject("gcc_cxx");
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    assert_int_equal(pthread_attr_setstacksize(&attributes, SYMBOLIZER_STACK_BYTES), 0);
    pthread_t thread;
    void *names;
    assert_int_equal(pthread_create(&thread, &attributes, look_up_on_thread, &subject), 0);
    assert_int_equal(pthread_join(thread, &names), 0);
    assert_string_equal(names, INLINED_CXX);
    pthread_attr_destroy(&attributes);
    symbolizer_destroy(subject.symbolizer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH(c_calls_get_their_functions_and_lines, "gcc_pie"),
        WITH(c_calls_get_their_functions_and_lines, "gcc_fixed_dwarf4"),
        WITH(c_calls_get_their_functions_and_lines, "gcc_lld"),
        WITH(c_calls_get_their_functions_and_lines, "gcc_lto"),
        WITH(c_calls_get_their_functions_and_lines, "clang_pie"),
        WITH(c_calls_get_their_functions_and_lines, "clang_lld_fixed"),
        WITH(c_calls_get_their_functions_and_lines, "split"),
        WITH(c_calls_get_their_functions_and_lines, "split_no_id"),
        WITH(cxx_calls_get_qualified_names, "gcc_cxx"),
        WITH(cxx_calls_get_qualified_names, "clang_cxx"),
        WITH(cxx_calls_get_qualified_names, "dwz_cxx"),
        WITH(symbols_alone_give_the_outer_function, "static"),
        WITH(symbols_alone_give_the_outer_function, "mini"),
        WITH(stubs_are_named_after_their_targets, "gcc_pie"),
        WITH(stubs_are_named_after_their_targets, "gcc_ibt"),
        WITH(stubs_are_named_after_their_targets, "gcc_mold"),
        WITH(stubs_are_named_after_their_targets, "clang_lld_fixed"),
        WITH(stubs_are_named_after_their_targets, "stripped"),
        WITH(stubs_are_named_after_their_targets, "static"),
        WITH(stripped_code_is_named_by_its_unwind_entry, "stripped"),
        WITH(stripped_code_is_named_by_its_unwind_entry, "unindexed"),
        cmocka_unit_test(dropped_code_lends_neither_its_name_nor_its_lines),
        cmocka_unit_test(libc_functions_go_by_their_public_names),
        cmocka_unit_test(the_vdso_is_read_from_our_own_memory),
        cmocka_unit_test(the_stated_stack_is_enough),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
