# These and the core call each other, so they are one library.
target_sources(smolder_agent_core PRIVATE allocations.c channel.c dump.c orders.c probe_clock.c
                                          probe_reader.c timeline.c trace.c traces.c)
target_link_libraries(smolder_agent_core PUBLIC smolder_report)
