add_library(smolder_report STATIC style.c tree.c)
target_link_libraries(smolder_report PUBLIC smolder_pprof smolder_config m)
