if(SMOLDER_SANITIZE)
  return()
endif()

add_compile_options(-fno-builtin)
add_library(runtime_library SHARED library.c)
add_executable(runtime_host host.c)
target_link_libraries(runtime_host PRIVATE runtime_library Threads::Threads)
smolder_process_test(runtime_inside_test SOURCES inside_test.c LIBS test_profiles test_standin)
