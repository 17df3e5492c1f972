add_library(test_fxt STATIC fxt_decoded.c)
target_link_libraries(test_fxt PUBLIC smolder_pprof test_support)

smolder_unit_test(traces_reader_test SOURCES reader_test.c LIBS smolder_traces test_fxt)
smolder_fuzzer(traces_reader_fuzzer SOURCES reader_fuzzer.c LIBS smolder_traces RUNS 5000)
if(SMOLDER_SANITIZE)
  return()
endif()

foreach(name allocating probing)
  add_executable(traces_${name} programs/${name}.c)
  target_compile_options(traces_${name} PRIVATE -g -fno-builtin -fno-optimize-sibling-calls)
  target_link_libraries(traces_${name} PRIVATE smolder::smolder Threads::Threads)
endforeach()

# Every macro, as strict C11 and C++11, and compiled out, when it needs no library.
configure_file(programs/forms.c forms.cc COPYONLY)
foreach(variant c cxx c_none cxx_none)
  set(target traces_forms_${variant})
  if(variant MATCHES "^cxx")
    add_executable(${target} ${CMAKE_CURRENT_BINARY_DIR}/forms.cc)
    target_compile_options(${target} PRIVATE -Wold-style-cast -Wzero-as-null-pointer-constant)
  else()
    add_executable(${target} programs/forms.c)
  endif()
  set_target_properties(${target} PROPERTIES C_EXTENSIONS OFF CXX_EXTENSIONS OFF CXX_STANDARD 11)
  target_compile_options(${target} PRIVATE -Werror -Wpedantic -Wconversion -Wcast-qual)
  if(variant MATCHES "_none$")
    target_compile_definitions(${target} PRIVATE SMOLDER_NO_PROBES)
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/instrument/include)
  else()
    target_link_libraries(${target} PRIVATE smolder::smolder)
  endif()
  list(APPEND forms ${target})
endforeach()

add_library(traces_greedy_resolver MODULE programs/greedy_resolver.c)
add_library(traces_hung_resolver MODULE programs/hung_resolver.c)

add_library(test_homes STATIC homes.c)
target_link_libraries(test_homes PUBLIC test_sidecar)
add_dependencies(test_homes traces_allocating traces_probing traces_greedy_resolver
                 traces_hung_resolver ${forms})

foreach(subject dump memtrace probes)
  smolder_process_test(traces_${subject}_test SOURCES ${subject}_test.c
                       LIBS test_homes test_fxt test_memtrace m)
endforeach()
