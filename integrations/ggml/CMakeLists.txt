# libggml-lathe.so. It needs nothing of ggml's to build, and holds Lathe itself, so that it is one file to copy.
find_package(OpenMP REQUIRED COMPONENTS C)
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ggml-lathe MODULE ${sources} ${PROJECT_SOURCE_DIR}/cli/wisdom_folder.c)
target_include_directories(ggml-lathe PRIVATE ${PROJECT_SOURCE_DIR}/cli)
target_compile_definitions(ggml-lathe PRIVATE _GNU_SOURCE)
target_link_libraries(ggml-lathe PRIVATE lathe OpenMP::OpenMP_C)
# It exports one function. OpenMP's threads and ggml's buffers outlive an unloading, so its code must too.
target_link_options(ggml-lathe PRIVATE LINKER:--exclude-libs,ALL LINKER:-z,nodelete)
set_target_properties(ggml-lathe PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
set_source_files_properties(cache.c PROPERTIES COMPILE_OPTIONS "-idirafter;${XXHASH_HEADERS}")

include(GNUInstallDirs)
install(TARGETS ggml-lathe LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
