add_executable(leaky-service leaky-service.c)
set_target_properties(leaky-service PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_compile_options(leaky-service PRIVATE -g)
