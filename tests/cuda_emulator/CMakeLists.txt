# Two stand-ins for NVIDIA's driver and cuBLASLt, in hopper/ and ampere/, which run the kernels' source on the CPU.
# Sanitizers cannot follow its threads from stack to stack, so it checks each access to memory by itself.
get_directory_property(options COMPILE_OPTIONS)
list(FILTER options EXCLUDE REGEX sanitize)
set_directory_properties(PROPERTIES COMPILE_OPTIONS "${options}")
add_compile_options(-O1 -g0 -fno-strict-aliasing -fcf-protection=none -Wno-unknown-pragmas)
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
include_directories(. ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
include_directories(SYSTEM ${CUDA_HEADERS})

file(STRINGS ${CUDA_HEADERS}/cuda.h cuda_major REGEX "^#define CUDA_VERSION")
string(REGEX REPLACE ".* ([0-9]+)[0-9][0-9][0-9]$" "\\1" cuda_major "${cuda_major}")

file(GLOB kernels CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/cuda/kernels/*.cu)
set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "-xc++;-w")
set(by_generation ${kernels})
list(FILTER by_generation INCLUDE REGEX "/(tile|boxes|probe)\\.cu$")
list(REMOVE_ITEM kernels ${by_generation})

add_library(emulated_gpu OBJECT machine.cpp ${kernels})
target_compile_definitions(emulated_gpu PRIVATE HOPPER=1)
set_target_properties(emulated_gpu PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
foreach(generation hopper ampere)
  add_library(emulated_${generation} MODULE driver.cpp blas.cpp ${by_generation} $<TARGET_OBJECTS:emulated_gpu>)
  target_compile_definitions(emulated_${generation} PRIVATE HOPPER=$<STREQUAL:${generation},hopper>)
  target_link_libraries(emulated_${generation} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(emulated_${generation} PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${generation}
                                                          EXPORT_COMPILE_COMMANDS OFF)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${generation})
  file(CREATE_LINK libcuda.so.1 ${CMAKE_CURRENT_BINARY_DIR}/${generation}/libcublasLt.so.${cuda_major} SYMBOLIC)
endforeach()
