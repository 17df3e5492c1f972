add_library(smolder_agent_core STATIC agent.c builder.c client.c heap.c interval.c listener.c
                                      outputs.c points.c timed.c)
target_link_libraries(smolder_agent_core PUBLIC smolder_output smolder_symbols smolder_upload
                                                smolder_pprof smolder_config)
