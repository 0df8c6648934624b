# Defines lathe::lathe, which is static, and lathe::shared.
include(CMakeFindDependencyMacro)
find_dependency(OpenMP COMPONENTS C)
find_dependency(Threads)
include(${CMAKE_CURRENT_LIST_DIR}/lathe-targets.cmake)
