add_subdirectory(symbols)
add_subdirectory(output)
add_subdirectory(report)
add_subdirectory(command)
