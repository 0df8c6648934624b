# The device tests on Mesa's software Vulkan, under the validation layers.
find_file(LAVAPIPE_ICD NAMES lvp_icd.${CMAKE_SYSTEM_PROCESSOR}.json lvp_icd.json PATH_SUFFIXES share/vulkan/icd.d)
find_path(VALIDATION_LAYER_DIR VkLayer_khronos_validation.json PATH_SUFFIXES share/vulkan/explicit_layer.d)
get_target_property(core_definitions lathe_core COMPILE_DEFINITIONS)
if(NOT (LATHE_HAS_VULKAN IN_LIST core_definitions AND LAVAPIPE_ICD AND VALIDATION_LAYER_DIR))
  if(LATHE_VULKAN STREQUAL "ON")
    message(FATAL_ERROR "Testing Vulkan needs lavapipe and the validation layers")
  endif()
  message(STATUS "Vulkan is not tested: that needs its back end, lavapipe and the validation layers")
  return()
endif()

# Compiling is nearly all of these tests' time. Mesa's key leaves out the vector width, so each has a folder.
set(LATHE_SHADER_CACHE ${PROJECT_BINARY_DIR}/shader-cache CACHE PATH "Where lavapipe keeps the tests' compiled shaders")
file(MAKE_DIRECTORY ${LATHE_SHADER_CACHE})
cmake_path(SET vulkan_libraries NORMALIZE ${VALIDATION_LAYER_DIR}/../../../lib)
foreach(lanes 4 8 16)
  math(EXPR bits "32 * ${lanes}")
  set(lavapipe_${lanes}
      LATHE_TEST_DEVICE=vulkan LP_NATIVE_VECTOR_WIDTH=${bits} MESA_SHADER_CACHE_DIR=${LATHE_SHADER_CACHE}/${lanes}
      LD_LIBRARY_PATH=${vulkan_libraries} VK_DRIVER_FILES=${LAVAPIPE_ICD} VK_LAYER_PATH=${VALIDATION_LAYER_DIR}
      VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation VK_LAYER_VALIDATE_SYNC=1 VK_LAYER_REPORT_FLAGS=error,warn,perf
      LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp
      TSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/races.supp
      VK_LOADER_DISABLE_DYNAMIC_LIBRARY_UNLOADING=1) # or LeakSanitizer would report what unloaded libraries held
endforeach()

add_executable(adopt adopt.c)
target_link_libraries(adopt PRIVATE test_support)
target_include_directories(adopt SYSTEM PRIVATE ${VULKAN_HEADERS})
add_device_test(adopt lavapipe ENV ${lavapipe_8})

# These programs have a mock between the library and lavapipe.
foreach(name limits vulkan_faults)
  add_executable(${name} ${name}.c mock_driver.c)
  target_link_libraries(${name} PRIVATE test_support)
  target_include_directories(${name} SYSTEM PRIVATE ${VULKAN_HEADERS})
  target_link_options(${name} PRIVATE LINKER:--wrap=dlsym)
endforeach()
add_device_test(allocations lavapipe ENV ${lavapipe_8})

if(NOT LATHE_SANITIZE MATCHES address)
  add_device_test(threads lavapipe ENV ${lavapipe_8})
  add_device_test(vulkan_faults lavapipe ENV ${lavapipe_8}) # it counts leaks itself
endif()
add_device_test(api lavapipe ENV ${lavapipe_8})
add_device_test(searches lavapipe ENV ${lavapipe_8})
add_device_test(solvers lavapipe-8 ARGS ${suite} 1 4 ENV ${lavapipe_8})
set_tests_properties(solvers.lavapipe-8 PROPERTIES COST 1000) # the longest tests start first, or end alone
if(NOT LATHE_SANITIZE) # the rest tries shaders, which no sanitizer sees
  set_property(TEST library APPEND PROPERTY ENVIRONMENT ${lavapipe_8} CMAKE_PREFIX_PATH=${vulkan_libraries}/..)
  # The fast precision is offered to every solver, so it alone will do.
  add_pytest(onnx.lavapipe onnx -k "not exact")
  set_property(TEST onnx.lavapipe APPEND PROPERTY ENVIRONMENT ${lavapipe_8})
  set_tests_properties(onnx.lavapipe PROPERTIES COST 1000)
  add_device_test(limits lavapipe ENV ${lavapipe_8})
  add_device_test(climb lavapipe ENV ${lavapipe_8})
  add_device_test(range lavapipe ENV ${lavapipe_8})
  add_device_test(solvers lavapipe-4 ARGS ${suite} 1 4 ENV ${lavapipe_4})
  add_device_test(solvers lavapipe-16 ARGS ${suite} 1 4 ENV ${lavapipe_16})
endif()
