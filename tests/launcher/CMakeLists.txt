if(SMOLDER_SANITIZE)
  return()
endif()

add_executable(launcher_subject subject.c)
add_executable(launcher_subject_static subject.c)
target_link_options(launcher_subject_static PRIVATE -static)

foreach(subject command signals terminal)
  smolder_process_test(launcher_${subject}_test SOURCES ${subject}_test.c LIBS test_sidecar)
  add_dependencies(launcher_${subject}_test launcher_subject launcher_subject_static)
endforeach()
