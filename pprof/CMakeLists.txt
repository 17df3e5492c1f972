include(protobuf.cmake)
find_package(ZLIB REQUIRED)

add_library(smolder_pprof STATIC arena.c decode.c encode.c fold.c gzip.c import.c intern.c
                                 profile.c prune.c wire.c)
smolder_protobuf(smolder_pprof profile.proto)
target_link_libraries(smolder_pprof PRIVATE ZLIB::ZLIB)
