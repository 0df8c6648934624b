enable_language(CXX)
find_package(PkgConfig REQUIRED)
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)
find_package(Python3 REQUIRED COMPONENTS Interpreter) # with the packages of requirements.txt

add_library(test_support STATIC support.c faulty_solvers.c tour.c)
target_link_libraries(test_support PUBLIC lathe_suites lathe_internal PkgConfig::cmocka ${CMAKE_DL_LIBS})

# A program for each C file, and for each of them that is a test by itself, a test.
file(GLOB of_the_cpu CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} cpu_*.c)
list(TRANSFORM of_the_cpu REPLACE "\\.c$" "")
set(self_contained problem reference verifier wisdom ${of_the_cpu})
foreach(name ${self_contained} api climb range searches solvers decode allocations threads answers)
  add_executable(${name} ${name}.c)
  target_link_libraries(${name} PRIVATE test_support)
endforeach()
if(LATHE_SANITIZE)
  set(cpu_guard_pages_arguments 10) # random problems; a sanitizer adds little to guard pages
endif()
foreach(name ${self_contained})
  add_test(NAME ${name} COMMAND ${name} ${${name}_arguments})
endforeach()

target_link_options(allocations PRIVATE LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free
                                        LINKER:--wrap=aligned_alloc,--wrap=posix_memalign)
target_link_options(searches PRIVATE LINKER:--wrap=lt_offer)

add_executable(header header.cpp)
set_target_properties(header PROPERTIES CXX_STANDARD 11 CXX_EXTENSIONS OFF)
target_compile_options(header PRIVATE -Wpedantic)
target_link_libraries(header PRIVATE lathe_shared)
add_test(NAME header COMMAND header)

add_subdirectory(fuzz)

# ---- The command and the installed library ----

add_executable(faulty_lathe faulty_command.c)
target_link_libraries(faulty_lathe PRIVATE lathe_command_objects test_support)
target_link_options(faulty_lathe PRIVATE LINKER:--wrap=lathe_device_open)

# Runs test_FILE.py, with any more arguments for pytest.
function(add_pytest name file)
  add_test(NAME ${name} COMMAND Python3::Interpreter -B -m pytest -q -p no:cacheprovider
                                ${CMAKE_CURRENT_SOURCE_DIR}/test_${file}.py ${ARGN})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT LATHE_BUILD=${PROJECT_BINARY_DIR})
endfunction()

set(in_python command quant)
if(NOT LATHE_SANITIZE) # a sanitizer brings symbols and libraries of its own
  list(APPEND in_python onnx library report)
endif()
foreach(name ${in_python})
  add_pytest(${name} ${name})
endforeach()

# ---- Every solver on every device ----

set(validation_message "Validation [EWP];VUID-")

# Adds the test `program.variant`. The layers report on standard output, and any message of theirs fails it.
function(add_device_test program variant)
  cmake_parse_arguments(PARSE_ARGV 2 test "" "" "ARGS;ENV")
  add_test(NAME ${program}.${variant} COMMAND ${program} ${test_ARGS})
  set_tests_properties(${program}.${variant} PROPERTIES ENVIRONMENT "${test_ENV}"
                                                        FAIL_REGULAR_EXPRESSION "${validation_message}")
endfunction()

set(suite ${CMAKE_CURRENT_SOURCE_DIR}/solvers.txt)
set(random_problems 200)
if(LATHE_SANITIZE)
  set(random_problems 40)
endif()
add_device_test(api cpu)
add_device_test(climb cpu)
add_device_test(range cpu)
add_device_test(searches cpu)
add_device_test(threads cpu)
add_device_test(allocations cpu)
add_device_test(solvers cpu ARGS ${suite} 1000 ${random_problems})
foreach(feature avx512 avx2)
  add_device_test(range cpu-without-${feature} ENV LATHE_TEST_WITHOUT=${feature})
  add_device_test(solvers cpu-without-${feature} ARGS ${suite} 1000 ${random_problems}
                  ENV LATHE_TEST_WITHOUT=${feature})
endforeach()

include(lavapipe.cmake)
if(lathe_WITH_CUDA)
  include(cuda.cmake)
endif()
if(LATHE_GGML)
  include(${PROJECT_SOURCE_DIR}/integrations/ggml/tests/tests.cmake)
endif()
if(LATHE_PYTHON)
  include(${PROJECT_SOURCE_DIR}/python/tests/tests.cmake)
endif()

# Tests run side by side. Threads that spin while they wait for each other would then take a hundred times as long.
get_directory_property(all_tests TESTS)
set_property(TEST ${all_tests} APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)
