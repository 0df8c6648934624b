# The plug-in's tests, against an installed llama.cpp with a shared ggml. tests/CMakeLists.txt includes this.
find_program(LLAMA_BENCH llama-bench HINTS ${LATHE_LLAMA}/bin NO_DEFAULT_PATH)
if(NOT LLAMA_BENCH)
  if(LATHE_VULKAN STREQUAL "ON")
    message(FATAL_ERROR "Testing the plug-in needs llama.cpp in LATHE_LLAMA=${LATHE_LLAMA}")
  endif()
  message(STATUS "The plug-in is not tested: that needs llama.cpp in LATHE_LLAMA")
  return()
endif()

add_executable(ggml_graphs ${CMAKE_CURRENT_LIST_DIR}/graphs.c ${CMAKE_CURRENT_LIST_DIR}/rig.c)
target_include_directories(ggml_graphs PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_include_directories(ggml_graphs SYSTEM PRIVATE ${LATHE_LLAMA}/include)
# As flags, because that folder has a libgomp of its own, which CMake would warn of.
target_link_libraries(ggml_graphs PRIVATE test_support -L${LATHE_LLAMA}/lib -lggml -lggml-base)
set_target_properties(ggml_graphs PROPERTIES BUILD_RPATH ${LATHE_LLAMA}/lib)
add_dependencies(ggml_graphs ggml-lathe)

# With no folder for wisdom, every run verifies afresh.
set(with_plugin GGML_BACKEND_PATH=$<TARGET_FILE:ggml-lathe> GGML_DISABLE_VULKAN=1 HOME= XDG_CACHE_HOME=)
add_device_test(ggml_graphs cpu ENV ${with_plugin} ${lavapipe_8} # which the plug-in lists
                LATHE_TEST_GGML_DEVICE=LatheCPU LATHE_SUITE=ggml-cpu.txt)
if(lavapipe_8)
  set(which "*")
  if(LATHE_SANITIZE) # these are about memory, and the rest mostly compile shaders
    set(which "*_weights")
  endif()
  add_device_test(ggml_graphs lavapipe ARGS ${which}
                  ENV ${with_plugin} ${lavapipe_8} LATHE_TEST_GGML_DEVICE=Lathe0 LATHE_SUITE=ggml-lavapipe.txt)
endif()
if(NOT LATHE_SANITIZE)
  add_test(NAME ggml_hosts COMMAND Python3::Interpreter -B -m pytest -q -p no:cacheprovider
                                   ${CMAKE_CURRENT_LIST_DIR}/test_hosts.py)
  set_property(TEST ggml_hosts PROPERTY ENVIRONMENT ${with_plugin} LATHE_BUILD=${PROJECT_BINARY_DIR}
                                                    LATHE_TEST_LLAMA=${LATHE_LLAMA}/bin)
endif()
