pkg_check_modules(REMOTE_UNWIND REQUIRED IMPORTED_TARGET libunwind-generic)
add_library(smolder_attach STATIC
  address_space.c cut_calls.c cut_transfers.c open_files.c door.c held_thread.c injection.c
  last_looks.c process_tree.c remote.c remote_symbols.c safe_moment.c sandbox_check.c stack_check.c
  stubs.c target.c tracee_${smolder_processor}.c tracer.c visit.c)
if(smolder_processor STREQUAL arm64)
  target_sources(smolder_attach PRIVATE first_argument_arm64.c tracee_frame_arm64.c tracee_stop_arm64.c)
endif()
target_link_libraries(smolder_attach PUBLIC smolder_config PRIVATE PkgConfig::REMOTE_UNWIND)
