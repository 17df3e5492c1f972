# A user's project. It fetches smolder from SMOLDER_URL if that is set, and else finds it.
cmake_minimum_required(VERSION 3.22)
project(consumer CXX)

function(read_settings result)
  get_directory_property(text COMPILE_OPTIONS)
  foreach(property COMPILE_DEFINITIONS INCLUDE_DIRECTORIES LINK_OPTIONS)
    get_directory_property(value ${property})
    list(APPEND text ${value})
  endforeach()
  foreach(name BUILD_SHARED_LIBS BUILD_TESTING CMAKE_BUILD_TYPE CMAKE_CXX_FLAGS CMAKE_C_STANDARD
               CMAKE_EXPORT_COMPILE_COMMANDS CMAKE_INSTALL_PREFIX CMAKE_LIBRARY_OUTPUT_DIRECTORY
               CMAKE_POSITION_INDEPENDENT_CODE CMAKE_PROJECT_VERSION
               CMAKE_RUNTIME_OUTPUT_DIRECTORY)
    list(APPEND text "${name}=${${name}}")
  endforeach()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

read_settings(before)
if(SMOLDER_URL)
  include(FetchContent)
  FetchContent_Declare(smolder GIT_REPOSITORY ${SMOLDER_URL} GIT_TAG main)
  FetchContent_MakeAvailable(smolder)
else()
  find_package(smolder 0.1 REQUIRED)
endif()
read_settings(after)
if(NOT before STREQUAL after)
  message(FATAL_ERROR "smolder changed this project's settings from\n${before}\nto\n${after}")
endif()

add_executable(program program.c)
set_source_files_properties(program.c PROPERTIES LANGUAGE CXX)
target_compile_options(program PRIVATE -include smolder.h)
target_link_options(program BEFORE PRIVATE LINKER:--as-needed)
target_link_libraries(program PRIVATE smolder::smolder)
