add_executable(smolder_command
  check.c
  flags.c
  main.c
  report.c
  settings.c
)
set_target_properties(smolder_command PROPERTIES OUTPUT_NAME smolder)
target_link_libraries(smolder_command PRIVATE smolder_config smolder_pprof smolder_report smolder_upload)
install(TARGETS smolder_command)
