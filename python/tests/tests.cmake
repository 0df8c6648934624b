# Included from tests/, which knows how to reach lavapipe. The tests import the package as the wheel lays it out.
set(site ${PROJECT_BINARY_DIR}/python/site)
add_test(NAME python.stage COMMAND ${CMAKE_COMMAND} --install ${PROJECT_BINARY_DIR} --component python --prefix ${site})
set_tests_properties(python.stage PROPERTIES FIXTURES_SETUP python)

function(add_python_test name)
  cmake_parse_arguments(PARSE_ARGV 1 test "" "" "FILES;ENV")
  list(TRANSFORM test_FILES REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/python/tests/test_\\1.py")
  add_test(NAME python.${name} COMMAND Python3::Interpreter -B -m pytest -q -p no:cacheprovider ${test_FILES})
  list(APPEND test_ENV PYTHONPATH=${site}:${PROJECT_SOURCE_DIR}/examples LATHE_BUILD=${PROJECT_BINARY_DIR})
  set_tests_properties(python.${name} PROPERTIES FIXTURES_REQUIRED python ENVIRONMENT "${test_ENV}")
endfunction()

add_python_test(cpu FILES operations interface torch layers cuda)
add_python_test(install FILES install)
if(lavapipe_8)
  add_python_test(lavapipe FILES operations ENV ${lavapipe_8} PYTEST_ADDOPTS=--capture=no)
  set_tests_properties(python.lavapipe PROPERTIES FAIL_REGULAR_EXPRESSION "${validation_message}")
endif()
