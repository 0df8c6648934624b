# Builds against an installed Lathe: cmake -S examples -B build-examples -DCMAKE_PREFIX_PATH=PREFIX
cmake_minimum_required(VERSION 3.21)
project(lathe_examples LANGUAGES C CXX)

if(PROJECT_IS_TOP_LEVEL)
  find_package(lathe 0.1 REQUIRED)
endif()

add_executable(smooth smooth.c)
target_link_libraries(smooth PRIVATE lathe::lathe)

add_executable(linear linear.cpp)
target_link_libraries(linear PRIVATE lathe::shared)

find_package(Vulkan QUIET)
if(lathe_WITH_VULKAN AND Vulkan_FOUND)
  add_executable(vulkan vulkan.c)
  target_link_libraries(vulkan PRIVATE lathe::shared Vulkan::Vulkan)
endif()
