pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET libelf)

add_executable(symbols_bench symbols_bench.c)
target_link_libraries(symbols_bench PRIVATE smolder_symbols PkgConfig::LIBELF test_support)
