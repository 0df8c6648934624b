find_package(OpenMP REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)

# What every part of the library is compiled with. Tests link it to reach the internal headers.
add_library(lathe_internal INTERFACE)
target_include_directories(lathe_internal INTERFACE ${PROJECT_SOURCE_DIR}/include ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(lathe_internal INTERFACE OpenMP::OpenMP_C)

add_library(lathe STATIC)
add_library(lathe_shared SHARED)
add_library(lathe::lathe ALIAS lathe)
add_library(lathe::shared ALIAS lathe_shared)
set_target_properties(lathe_shared PROPERTIES OUTPUT_NAME lathe VERSION ${PROJECT_VERSION}
                                              SOVERSION ${PROJECT_VERSION_MAJOR})
foreach(library lathe lathe_shared)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE OpenMP::OpenMP_C Threads::Threads ${CMAKE_DL_LIBS} m)
  set_target_properties(${library} PROPERTIES ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                                              LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endforeach()

# Compiles sources once, as the object library `name`, for both the static and the shared library.
function(lathe_add_objects name)
  add_library(${name} OBJECT ${ARGN})
  target_link_libraries(${name} PRIVATE lathe_internal)
  target_sources(lathe PRIVATE $<TARGET_OBJECTS:${name}>)
  target_sources(lathe_shared PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

file(GLOB core CONFIGURE_DEPENDS base/*.c problem/*.c reference/*.c device/*.c plan/*.c pack/*.c open/*.c)
lathe_add_objects(lathe_core ${core})
target_compile_definitions(lathe_core PRIVATE LATHE_VERSION="${PROJECT_VERSION}")

find_path(XXHASH_HEADERS xxhash.h REQUIRED NO_CMAKE_FIND_ROOT_PATH) # the header alone, so the host's serves any target
set_source_files_properties(base/hash.c PROPERTIES COMPILE_OPTIONS "-idirafter;${XXHASH_HEADERS}")

add_subdirectory(cpu)
if(LATHE_VULKAN)
  add_subdirectory(vulkan)
endif()
if(LATHE_CUDA)
  add_subdirectory(cuda)
endif()

file(GLOB_RECURSE all_sources CONFIGURE_DEPENDS *)
set(revisions ${CMAKE_CURRENT_BINARY_DIR}/revisions/revisions.h)
add_custom_command(
  OUTPUT ${revisions}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${revisions} -DSOURCES=${CMAKE_CURRENT_SOURCE_DIR} -DBACKENDS=cpu,vulkan,cuda
          -DTOOLS=${CMAKE_C_COMPILER_ID}-${CMAKE_C_COMPILER_VERSION}${kernel_tools}
          -P ${PROJECT_SOURCE_DIR}/cmake/revisions.cmake
  DEPENDS ${all_sources} ${PROJECT_SOURCE_DIR}/cmake/revisions.cmake)
target_sources(lathe_core PRIVATE ${revisions})
target_include_directories(lathe_core PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/revisions)
