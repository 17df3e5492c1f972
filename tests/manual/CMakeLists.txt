if(SMOLDER_SANITIZE)
  return()
endif()

find_program(SMOLDER_PYTHON python3 REQUIRED)
set(python ${SMOLDER_PYTHON} -B)
add_test(NAME manual_links
         COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/check_links.py ${PROJECT_SOURCE_DIR})
add_test(NAME manual_checkers_test COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/checkers_test.py)

file(GLOB guides CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/guides/*.md)
foreach(page ${PROJECT_SOURCE_DIR}/README.md ${guides})
  get_filename_component(name ${page} NAME_WE)
  add_test(NAME manual_${name}
           COMMAND ${python} ${CMAKE_CURRENT_SOURCE_DIR}/run_page.py ${PROJECT_BINARY_DIR} ${page})
  set_tests_properties(manual_${name} PROPERTIES TIMEOUT ${test_timeout} SKIP_RETURN_CODE 77 LABELS process)
endforeach()
