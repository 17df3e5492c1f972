if(SMOLDER_SANITIZE OR NOT TARGET smolder_manual)
  return()
endif()

add_executable(install_program consumer/program.c)

# Each test_ function of these scripts is a test.
foreach(script run glibc_floor.bash headers.bash manual.bash)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} names REGEX "^test_[a-z0-9_]+\\(\\) {$")
  list(TRANSFORM names REPLACE "^test_([a-z0-9_]+).*" "\\1")
  foreach(name ${names})
    add_test(NAME install_${name}
             COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/run ${PROJECT_BINARY_DIR} ${name})
    set_tests_properties(install_${name} PROPERTIES TIMEOUT ${test_timeout} SKIP_RETURN_CODE 77 LABELS process
                         ENVIRONMENT "CC=${CMAKE_C_COMPILER};CXX=${CMAKE_CXX_COMPILER}")
  endforeach()
endforeach()
