add_executable(decode_ceiling decode_ceiling.c)
target_link_libraries(decode_ceiling PRIVATE lathe_suites lathe_internal)
add_executable(scaling scaling.c)
target_link_libraries(scaling PRIVATE lathe_suites lathe_internal)

if(NOT LATHE_PEERS)
  return()
endif()

# Programs that time other libraries on Lathe's suites. Each is built if its library is installed: name the place in
# CMAKE_PREFIX_PATH.

find_package(ggml CONFIG QUIET)
if(ggml_FOUND)
  add_executable(peer_ggml peer_ggml.c ggml_lowerings.c ggml_timer.c)
  target_link_libraries(peer_ggml PRIVATE lathe_suites ggml::ggml ggml::ggml-base)
  # The older kind of search path also finds the back ends that ggml itself links.
  target_link_options(peer_ggml PRIVATE LINKER:--disable-new-dtags)
else()
  message(STATUS "ggml was not found, so peer_ggml is not built")
endif()

find_path(ONEDNN_INCLUDE_DIR dnnl.h)
find_library(ONEDNN_LIBRARY dnnl)
if(ONEDNN_INCLUDE_DIR AND ONEDNN_LIBRARY)
  find_package(OpenMP REQUIRED COMPONENTS C)
  add_executable(peer_onednn peer_onednn.c)
  target_include_directories(peer_onednn SYSTEM PRIVATE ${ONEDNN_INCLUDE_DIR})
  target_link_libraries(peer_onednn PRIVATE lathe_suites ${ONEDNN_LIBRARY} OpenMP::OpenMP_C)
else()
  message(STATUS "oneDNN was not found, so peer_onednn is not built")
endif()
