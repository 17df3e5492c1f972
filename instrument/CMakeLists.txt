# This code runs in signal handlers and between other people's frames. The hooks need tail calls
# in every build type, and -fno-builtin keeps the compiler from turning one hook into another.
add_compile_options(-O2 -fasynchronous-unwind-tables -fno-plt -ftls-model=initial-exec
                    -U_FORTIFY_SOURCE)

add_library(smolder_system STATIC runtime/system.c)

add_subdirectory(unwind)

add_library(smolder_live STATIC heap/live.c)
target_link_libraries(smolder_live PUBLIC smolder_system)

if(SMOLDER_SANITIZE)
  return()
endif()

add_library(smolder SHARED
  heap/heap.c heap/hooks.c heap/next.c heap/operators.c heap/peak.c
  heap/pools.c heap/sampler.c heap/sites.c
  link/courier.c link/destinations.c link/identity.c link/link.c link/records.c
  probes/buffers.c probes/clock.c probes/probes.c
  runtime/agent_library.c runtime/api.c runtime/fork.c runtime/gate.c runtime/keeper.c
  runtime/labels.c runtime/lifecycle.c runtime/own_threads.c runtime/process.c runtime/stack.c
  runtime/environment.c runtime/privileges.c runtime/stderr.c runtime/thread.c runtime/traces.c
  signals/actions.c signals/dump.c signals/libc.c signals/masks.c signals/stacks.c signals/waits.c
  signals/watch.c
  time/blocking.c time/cpu.c time/create.c time/mutex.c time/points.c time/threads.c time/timing.c
  time/wall.c)
add_library(smolder::smolder ALIAS smolder)
set_source_files_properties(heap/hooks.c heap/operators.c PROPERTIES COMPILE_OPTIONS -fno-builtin)
# See processor_save_frame_pointer.
set_source_files_properties(signals/waits.c time/blocking.c time/mutex.c
                            PROPERTIES COMPILE_OPTIONS -fomit-frame-pointer)
target_link_libraries(smolder PRIVATE smolder_live smolder_unwind smolder_config)
target_include_directories(smolder INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
set_target_properties(smolder PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                      LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/smolder.map)
target_link_options(smolder PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/smolder.map
  LINKER:-z,now LINKER:-z,nodelete LINKER:-z,defs LINKER:--gc-sections)
# --as-needed would drop us from a program that calls none of our functions, and an allocator that
# follows us because malloc is already defined. Naming the file here also puts it first.
target_link_options(smolder INTERFACE "LINKER:--no-as-needed,$<TARGET_FILE:smolder::smolder>")

add_subdirectory(install)
