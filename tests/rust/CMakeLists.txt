if(SMOLDER_SANITIZE)
  return()
endif()

add_test(NAME rust_crate_test
         COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/cargo.sh ${PROJECT_BINARY_DIR} test --locked --jobs 1)
set_tests_properties(rust_crate_test PROPERTIES TIMEOUT ${test_timeout} SKIP_RETURN_CODE 77 LABELS process)
