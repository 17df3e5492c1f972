pkg_check_modules(STANDIN REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd gnutls libcjson)

add_library(test_standin STATIC certificate.c client.c flamegraph.c ingest.c server.c standin.c
                                store.c)
target_link_libraries(test_standin PUBLIC smolder_pprof smolder_upload test_support
                                   PRIVATE PkgConfig::STANDIN)

add_executable(standin main.c)
target_link_libraries(standin PRIVATE test_standin)

smolder_unit_test(standin_test SOURCES standin_test.c LIBS test_standin)
