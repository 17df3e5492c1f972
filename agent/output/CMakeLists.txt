add_library(smolder_output STATIC folder.c folder_name.c fxt.c memtrace.c memtrace_blocks.c
                                  memtrace_locations.c memtrace_packet.c stream.c stream_tcp.c)
target_link_libraries(smolder_output PUBLIC smolder_config smolder_pprof)
