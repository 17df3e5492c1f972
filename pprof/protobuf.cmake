# smolder_protobuf(TARGET FILE.proto) compiles FILE.proto into the build tree and adds the result to
# TARGET. pprof/profile.proto is then included as "pprof/profile.pb-c.h".
include_guard(GLOBAL)

pkg_check_modules(PROTOBUF_C REQUIRED IMPORTED_TARGET GLOBAL libprotobuf-c)
find_program(SMOLDER_PROTOC_C protoc-c REQUIRED)

function(smolder_protobuf target proto)
  cmake_path(ABSOLUTE_PATH proto)
  cmake_path(GET proto STEM stem)
  cmake_path(GET proto PARENT_PATH source_folder)
  cmake_path(RELATIVE_PATH CMAKE_CURRENT_BINARY_DIR BASE_DIRECTORY ${PROJECT_BINARY_DIR}
             OUTPUT_VARIABLE folder)
  set(root ${PROJECT_BINARY_DIR}/generated)
  set(output ${root}/${folder}/${stem}.pb-c)

  file(MAKE_DIRECTORY ${root}/${folder})
  file(CONFIGURE OUTPUT ${root}/.clang-tidy CONTENT "Checks: '-*,misc-misplaced-const'\n")
  add_custom_command(
    OUTPUT ${output}.c ${output}.h
    COMMAND ${SMOLDER_PROTOC_C} --proto_path=${source_folder} --c_out=${root}/${folder} ${proto}
    DEPENDS ${proto}
    VERBATIM)
  set_source_files_properties(${output}.c PROPERTIES COMPILE_OPTIONS -w)
  target_sources(${target} PRIVATE ${output}.c ${output}.h)
  # As system headers, they are exempt from warnings and clang-tidy.
  target_include_directories(${target} SYSTEM PUBLIC ${root})
  target_link_libraries(${target} PUBLIC PkgConfig::PROTOBUF_C)
endfunction()
