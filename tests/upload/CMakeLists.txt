add_library(test_upload_rig STATIC rig.c)
target_link_libraries(test_upload_rig PUBLIC test_standin)

foreach(subject delivery failure host lookup queue text)
  smolder_unit_test(upload_${subject}_test SOURCES ${subject}_test.c LIBS test_upload_rig
                    LABELS threads)
endforeach()

smolder_process_test(check_test SOURCES check_test.c LIBS test_standin)
if(TARGET check_test)
  add_dependencies(check_test smolder_command)
endif()

smolder_fuzzer(upload_text_fuzzer SOURCES text_fuzzer.c LIBS smolder_upload)
