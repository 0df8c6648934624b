# Only the compiler and cuda.h are taken from the toolkit: nothing of it is linked.
find_program(NVCC nvcc HINTS ENV CUDA_PATH PATHS /usr/local/cuda PATH_SUFFIXES bin)
if(NVCC AND NOT CMAKE_CROSSCOMPILING)
  file(REAL_PATH ${NVCC} tools)
  cmake_path(GET tools PARENT_PATH tools)
  find_program(BIN2C bin2c HINTS ${tools})
  find_path(CUDA_HEADERS cuda.h HINTS ${tools}/../targets/${CMAKE_SYSTEM_PROCESSOR}-linux/include ${tools}/../include)
  execute_process(COMMAND ${NVCC} --version OUTPUT_VARIABLE version)
  string(REGEX MATCH "V([0-9.]+)" version "${version}")
  set(version ${CMAKE_MATCH_1})
endif()
if(NOT BIN2C OR NOT CUDA_HEADERS OR version VERSION_LESS 12.3)
  set(lack "the CUDA back end needs nvcc 12.3 or later, and is not cross-compiled")
  if(NOT LATHE_CUDA STREQUAL AUTO)
    message(FATAL_ERROR "${lack}")
  endif()
  message(STATUS "Building without CUDA: ${lack}")
  unset(NVCC CACHE)
  return()
endif()
set(kernel_tools nvcc-${version} PARENT_SCOPE)

set(generated ${CMAKE_CURRENT_BINARY_DIR})
file(GLOB kernels CONFIGURE_DEPENDS kernels/*.cu)
file(GLOB kernel_headers CONFIGURE_DEPENDS kernels/*.cuh kernels/*.h)
set(hopper_code arch=compute_90a,code=sm_90a)
set(portable_code arch=compute_80,code=compute_80)
foreach(flavour hopper portable)
  set(names "")
  foreach(kernel ${kernels})
    cmake_path(GET kernel STEM name)
    set(name ${flavour}_${name})
    add_custom_command(
      OUTPUT ${generated}/${name}.inc
      COMMAND ${NVCC} -std=c++17 -fatbin -Xfatbin=-compress-all -gencode=${${flavour}_code}
              $<$<BOOL:${LATHE_WERROR}>:-Werror=all-warnings> -I${PROJECT_SOURCE_DIR}/include
              -I${CMAKE_CURRENT_SOURCE_DIR}/kernels -o ${generated}/${name}.fatbin ${kernel}
      COMMAND ${BIN2C} --static --const --type longlong --padd 0 --name ${name} ${generated}/${name}.fatbin >
              ${generated}/${name}.inc
      DEPENDS ${kernel} ${kernel_headers} ${PROJECT_SOURCE_DIR}/include/lathe/lathe.h
      COMMAND_EXPAND_LISTS)
    list(APPEND embedded ${generated}/${name}.inc)
    string(APPEND modules "#include \"${name}.inc\"\n")
    string(APPEND names "${name}, ")
  endforeach()
  string(APPEND modules "static const void *const ${flavour}_modules[] = {${names}};\n")
endforeach()
string(REGEX REPLACE "portable_([a-z_]+)" "\"\\1\"" files "${names}")
string(APPEND modules "static const char *const module_files[] = {${files}};\n")
file(CONFIGURE OUTPUT ${generated}/modules.h CONTENT "${modules}")
set_source_files_properties(kernel.c PROPERTIES OBJECT_DEPENDS "${embedded}")

file(GLOB sources CONFIGURE_DEPENDS *.c solvers/*.c)
lathe_add_objects(lathe_cuda ${sources})
target_include_directories(lathe_cuda SYSTEM PRIVATE ${CUDA_HEADERS} ${CMAKE_CURRENT_BINARY_DIR}/..)
target_compile_definitions(lathe_core PRIVATE LATHE_HAS_CUDA)
