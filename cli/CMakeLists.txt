find_package(PkgConfig REQUIRED)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET GLOBAL jansson)

# Reading and chaining suites, and writing results, which the programs under bench/ and the tests share with the command.
add_library(lathe_suites STATIC suite.c chain.c random_problem.c sheet.c page.c)
target_include_directories(lathe_suites PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(lathe_suites PUBLIC _GNU_SOURCE)
target_link_libraries(lathe_suites PUBLIC lathe PkgConfig::jansson m)

add_library(lathe_command_objects OBJECT main.c options.c devices.c cases.c matrix.c results.c totals.c ablation.c
                                         progress.c tune.c wisdom_folder.c report.c roofline.c)
target_link_libraries(lathe_command_objects PUBLIC lathe_suites)

add_executable(lathe_command)
target_link_libraries(lathe_command PRIVATE lathe_command_objects)
set_target_properties(lathe_command PROPERTIES OUTPUT_NAME lathe RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
