find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(OpenMP REQUIRED COMPONENTS C)

# Against the stable ABI, so that one wheel serves every Python from 3.11 on.
Python3_add_library(lathe_python MODULE extension/module.c extension/device.c extension/plan.c
                                        ../cli/wisdom_folder.c)
target_include_directories(lathe_python PRIVATE ../cli)
target_compile_definitions(lathe_python PRIVATE Py_LIMITED_API=0x030B0000 PY_SSIZE_T_CLEAN)
if(lathe_WITH_CUDA)
  target_compile_definitions(lathe_python PRIVATE LATHE_HAS_CUDA)
endif()
target_link_libraries(lathe_python PRIVATE lathe OpenMP::OpenMP_C)
target_link_options(lathe_python PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(lathe_python PROPERTIES OUTPUT_NAME _core SUFFIX .abi3.so)

# The component `python` is the contents of the wheel, and no part of an ordinary install.
set(in_the_wheel COMPONENT python EXCLUDE_FROM_ALL)
install(TARGETS lathe_python LIBRARY DESTINATION lathe ${in_the_wheel})
install(DIRECTORY lathe DESTINATION . ${in_the_wheel} PATTERN __pycache__ EXCLUDE)
if(SKBUILD)
  install(TARGETS lathe_command RUNTIME DESTINATION ${SKBUILD_SCRIPTS_DIR} ${in_the_wheel})
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/suites DESTINATION ${SKBUILD_DATA_DIR}/share/lathe ${in_the_wheel})
endif()
