pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/lib)
set(SMOLDER_TEST_PATIENCE 1 CACHE STRING "How many times longer than usual a test may wait, as in an emulator")
math(EXPR patience_seconds "60 * ${SMOLDER_TEST_PATIENCE}")
math(EXPR test_timeout "300 * ${SMOLDER_TEST_PATIENCE}")
add_compile_definitions(SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}"
                        PATIENCE_SECONDS=${patience_seconds})

add_custom_target(thread_tests)

# Tests leave the user's disk cache alone. A file stands where they would make a shared one.
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/caches/smolder "")
file(WRITE ${CMAKE_CURRENT_BINARY_DIR}/environment.cmake
     "set(ENV{XDG_CACHE_HOME} [[${CMAKE_CURRENT_BINARY_DIR}/caches]])\n")
set_property(DIRECTORY PROPERTY TEST_INCLUDE_FILES ${CMAKE_CURRENT_BINARY_DIR}/environment.cmake)

# smolder_unit_test(NAME SOURCES ... LIBS ... [LABELS threads]): cmocka tests that also run under
# AddressSanitizer and UBSan, and with that label under ThreadSanitizer.
function(smolder_unit_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LIBS;LABELS" ${ARGN})
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LIBS} test_support)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${test_timeout} SKIP_RETURN_CODE 77 LABELS "${ARG_LABELS}")
  if("threads" IN_LIST ARG_LABELS)
    add_dependencies(thread_tests ${name})
  endif()
endfunction()

# The same, for tests that run the built library or command as a user would.
function(smolder_process_test name)
  if(NOT SMOLDER_SANITIZE)
    smolder_unit_test(${name} ${ARGN} LABELS process)
  endif()
endfunction()

# smolder_fuzzer(NAME SOURCES ... LIBS ... [CORPUS DIR]): a libFuzzer target, built with the
# fuzzer-no-link sanitizer. As a test it makes a short seeded run.
function(smolder_fuzzer name)
  cmake_parse_arguments(ARG "" "CORPUS;RUNS" "SOURCES;LIBS" ${ARGN})
  if(NOT SMOLDER_SANITIZE MATCHES "fuzzer")
    return()
  endif()
  if(NOT ARG_RUNS)
    set(ARG_RUNS 20000)
  endif()
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LIBS})
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  # libFuzzer writes to the first folder it is given, so the seeds come second.
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name}.corpus)
  add_test(NAME ${name} COMMAND ${name} -seed=1 -runs=${ARG_RUNS} ${name}.corpus ${ARG_CORPUS})
  set_tests_properties(${name} PROPERTIES TIMEOUT ${test_timeout} LABELS fuzz)
endfunction()

add_subdirectory(support)
file(GLOB subjects CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */CMakeLists.txt)
list(TRANSFORM subjects REPLACE "/CMakeLists.txt" "")
list(REMOVE_ITEM subjects support)
foreach(subject ${subjects})
  add_subdirectory(${subject})
endforeach()
