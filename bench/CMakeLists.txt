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
