cmake_minimum_required(VERSION 3.21)
project(lathe VERSION 0.1.0 LANGUAGES C)

option(LATHE_COMMAND "Build the lathe command (needs Jansson)" ON)
option(LATHE_TESTS "Build the tests (needs cmocka)" OFF)
option(LATHE_WERROR "Treat compiler warnings as errors" OFF)
set(LATHE_VULKAN AUTO CACHE STRING "Build the Vulkan back end: ON, OFF, or AUTO if its tools are found")
set(LATHE_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

add_compile_options(-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
                    -Wno-missing-field-initializers -fno-math-errno $<$<BOOL:${LATHE_WERROR}>:-Werror>
                    $<$<C_COMPILER_ID:GNU>:-Wno-format-truncation>)
if(LATHE_SANITIZE)
  add_compile_options(-fsanitize=${LATHE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${LATHE_SANITIZE})
endif()

add_subdirectory(src)
if(LATHE_COMMAND)
  add_subdirectory(cli)
endif()
if(LATHE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
