# Installs the libraries, the headers and the command, with descriptions for pkg-config and find_package.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set_target_properties(lathe_shared PROPERTIES EXPORT_NAME shared)
install(TARGETS lathe lathe_shared EXPORT lathe-targets INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/lathe TYPE INCLUDE PATTERN vulkan.h EXCLUDE PATTERN cuda.h EXCLUDE)
if(lathe_WITH_VULKAN)
  install(FILES include/lathe/vulkan.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/lathe)
endif()
if(lathe_WITH_CUDA)
  install(FILES include/lathe/cuda.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/lathe)
endif()
if(LATHE_COMMAND)
  install(TARGETS lathe_command)
  install(DIRECTORY suites DESTINATION ${CMAKE_INSTALL_DATADIR}/lathe)
endif()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/lathe)
write_basic_package_version_file(lathe-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT lathe-targets NAMESPACE lathe:: DESTINATION ${package_dir})
configure_file(cmake/lathe-config.cmake.in lathe-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lathe-config.cmake ${PROJECT_BINARY_DIR}/lathe-config-version.cmake
        DESTINATION ${package_dir})

# Relative to the file itself, so that the prefix can be chosen as late as `cmake --install --prefix`.
file(RELATIVE_PATH includes_from_libraries ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/lathe.pc.in lathe.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lathe.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
