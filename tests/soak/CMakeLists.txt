if(SMOLDER_SANITIZE)
  return()
endif()

# For the script "run", which is too long for CTest.
add_executable(soak soak.c)
target_link_libraries(soak PRIVATE smolder::smolder Threads::Threads)
add_dependencies(soak standin smolder_command)
