add_library(test_support STATIC child.c scratch.c)
target_link_libraries(test_support PUBLIC PkgConfig::CMOCKA Threads::Threads m)
