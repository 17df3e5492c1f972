if(SMOLDER_SANITIZE)
  return()
endif()

foreach(program allocator endings hostile late_calls leak loops registers transfers waits)
  add_executable(attach_${program} programs/${program}.c)
  target_compile_options(attach_${program} PRIVATE -g -fno-builtin -fno-optimize-sibling-calls)
  target_link_libraries(attach_${program} PRIVATE Threads::Threads m)
endforeach()
target_link_libraries(attach_endings PRIVATE uring)
target_link_libraries(attach_transfers PRIVATE uring)
target_link_options(attach_allocator PRIVATE LINKER:-z,lazy)

add_executable(attach_allocator_fixed programs/allocator.c)
set_target_properties(attach_allocator_fixed PROPERTIES POSITION_INDEPENDENT_CODE OFF)
target_compile_options(attach_allocator_fixed PRIVATE -g -fno-builtin -fno-optimize-sibling-calls -fno-pie)
target_link_options(attach_allocator_fixed PRIVATE -no-pie LINKER:-z,now)

# Its _start has no unwind entry, like that of an older glibc on arm64.
set(bare_start ${CMAKE_CURRENT_BINARY_DIR}/bare_start)
file(MAKE_DIRECTORY ${bare_start})
execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=Scrt1.o
                OUTPUT_VARIABLE start_file OUTPUT_STRIP_TRAILING_WHITESPACE)
execute_process(COMMAND ${CMAKE_OBJCOPY} -p --remove-section=.eh_frame ${start_file} ${bare_start}/Scrt1.o
                COMMAND_ERROR_IS_FATAL ANY)
add_executable(attach_allocator_bare programs/allocator.c)
target_compile_options(attach_allocator_bare PRIVATE -g -fno-builtin -fno-optimize-sibling-calls)
target_link_options(attach_allocator_bare PRIVATE -pie -B${bare_start})

add_executable(attach_static programs/idle.c)
target_link_options(attach_static PRIVATE -static)
add_custom_target(attach_musl_program)
if(NOT CMAKE_CROSSCOMPILING)
  find_program(MUSL_GCC musl-gcc REQUIRED)
  set(musl_program ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/attach_musl)
  add_custom_command(OUTPUT ${musl_program} DEPENDS programs/idle.c
                     COMMAND ${MUSL_GCC} -o ${musl_program} ${CMAKE_CURRENT_SOURCE_DIR}/programs/idle.c)
  target_sources(attach_musl_program PRIVATE ${musl_program})
endif()

add_library(attach_plugin SHARED programs/plugin.c)
target_compile_options(attach_plugin PRIVATE -g -fno-builtin -fno-optimize-sibling-calls)
add_library(attach_greedy SHARED programs/greedy.c)
add_library(attach_tracer_killer SHARED programs/tracer_killer.c)
set_target_properties(attach_tracer_killer PROPERTIES C_VISIBILITY_PRESET default)

find_library(JEMALLOC_LIBRARY jemalloc REQUIRED)
foreach(subject harm profiles refusals)
  smolder_process_test(attach_${subject}_test SOURCES ${subject}_test.c attaching.c
                       LIBS test_sidecar test_standin)
  target_compile_definitions(attach_${subject}_test PRIVATE JEMALLOC="${JEMALLOC_LIBRARY}")
  add_dependencies(attach_${subject}_test attach_allocator attach_allocator_bare
                   attach_allocator_fixed attach_greedy
                   attach_hostile attach_loops attach_musl_program attach_plugin attach_registers
                   attach_static attach_tracer_killer attach_transfers attach_waits)
endforeach()
smolder_process_test(attach_held_thread_test SOURCES held_thread_test.c attaching.c
                     LIBS smolder_attach test_sidecar)
add_dependencies(attach_held_thread_test attach_endings attach_late_calls attach_waits)
