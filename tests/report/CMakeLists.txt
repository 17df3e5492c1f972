# Fixtures name only the values that matter to a test.
add_compile_options(-Wno-missing-field-initializers)

add_library(report_fixture STATIC fixture.c)
target_link_libraries(report_fixture PUBLIC smolder_report test_support)
add_dependencies(report_fixture smolder_command)

find_package(ZLIB REQUIRED)
smolder_unit_test(report_reading SOURCES reading_test.c LIBS report_fixture ZLIB::ZLIB)
smolder_unit_test(report_formats SOURCES formats_test.c LIBS report_fixture)
smolder_unit_test(report_answers SOURCES answers_test.c LIBS report_fixture)
smolder_unit_test(report_gate SOURCES gate_test.c LIBS report_fixture)
smolder_unit_test(report_foreign SOURCES foreign_test.c LIBS report_fixture ZLIB::ZLIB)
smolder_unit_test(report_leaks SOURCES leaks_test.c LIBS report_fixture)
smolder_unit_test(report_overloads SOURCES overloads_test.c LIBS report_fixture)
smolder_unit_test(report_recording SOURCES recording_test.c LIBS report_fixture)
smolder_unit_test(report_resident SOURCES resident_test.c LIBS report_fixture)
smolder_unit_test(report_timeline SOURCES timeline_test.c LIBS report_fixture)
smolder_process_test(report_terminal SOURCES terminal_test.c LIBS report_fixture)
smolder_fuzzer(report_fuzzer SOURCES report_fuzzer.c LIBS smolder_report RUNS 300)
smolder_fuzzer(formats_fuzzer SOURCES formats_fuzzer.c LIBS smolder_report RUNS 3000
               CORPUS ${CMAKE_CURRENT_SOURCE_DIR}/seeds)

if(NOT SMOLDER_SANITIZE)
  add_executable(leaky leaky.cc)
  target_compile_options(leaky PRIVATE -O0 -g)
  target_link_libraries(leaky PRIVATE smolder::smolder)
  smolder_process_test(report_program SOURCES program_test.c LIBS report_fixture)
  add_dependencies(report_program leaky smolder_agent)

  add_executable(report_subject subject.c)
  target_link_libraries(report_subject PRIVATE smolder::smolder Threads::Threads)
  smolder_process_test(report_runs SOURCES runs_test.c LIBS report_fixture)
  add_dependencies(report_runs report_subject smolder_agent)

  add_executable(page_profiles page_profiles.c)
  target_link_libraries(page_profiles PRIVATE report_fixture)

  add_test(NAME report_page_types COMMAND sh -c [[
    command -v tsc >/dev/null || { echo "skipped: no tsc"; exit 77; }
    exec tsc --project "$0"]] ${PROJECT_SOURCE_DIR}/agent/report/page)
  add_test(NAME report_page COMMAND sh -c [[
    command -v node >/dev/null || { echo "skipped: no node"; exit 77; }
    browser=$(command -v chromium || command -v chromium-browser || command -v google-chrome) ||
      { echo "skipped: no Chromium"; exit 77; }
    exec node "$0" "$browser" "$@"]]
    ${CMAKE_CURRENT_SOURCE_DIR}/page_test.js $<TARGET_FILE:smolder_command>
    $<TARGET_FILE:page_profiles>)
  set_tests_properties(report_page_types report_page
                       PROPERTIES TIMEOUT ${test_timeout} SKIP_RETURN_CODE 77 LABELS process)
endif()
