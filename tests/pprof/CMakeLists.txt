add_library(test_pprof_examples STATIC examples.c)
target_link_libraries(test_pprof_examples PUBLIC smolder_pprof test_support)

smolder_unit_test(pprof_profile_test SOURCES profile_test.c LIBS smolder_pprof)
smolder_unit_test(pprof_codec_test SOURCES codec_test.c LIBS test_pprof_examples)
smolder_unit_test(pprof_fold_test SOURCES fold_test.c LIBS test_pprof_examples)
smolder_unit_test(pprof_no_memory_test SOURCES no_memory_test.c LIBS test_pprof_examples)
target_link_options(pprof_no_memory_test PRIVATE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc)
smolder_fuzzer(pprof_decode_fuzzer SOURCES decode_fuzzer.c LIBS smolder_pprof
               CORPUS ${CMAKE_CURRENT_SOURCE_DIR}/seeds RUNS 5000)
