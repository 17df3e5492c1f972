add_executable(smolder_command
  check.c
  flags.c
  main.c
  report.c
  run.c run_agent.c run_exec.c run_library.c run_reaper.c
  serving.c
  settings.c
  sidecar.c
)
set_target_properties(smolder_command PROPERTIES OUTPUT_NAME smolder)
target_link_libraries(smolder_command PRIVATE smolder_agent_core smolder_report)
file(RELATIVE_PATH libdir_from_bindir ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
target_compile_definitions(smolder_command PRIVATE SMOLDER_LIBDIR_FROM_BINDIR="${libdir_from_bindir}")
if(TARGET smolder)
  add_dependencies(smolder_command smolder)
endif()
install(TARGETS smolder_command)
