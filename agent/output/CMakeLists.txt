add_library(smolder_output STATIC folder.c folder_name.c)
target_link_libraries(smolder_output PUBLIC smolder_config smolder_pprof)
