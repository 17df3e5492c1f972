include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/smolder)

install(TARGETS smolder EXPORT smolder)
install(DIRECTORY ../include/ TYPE INCLUDE)
install(EXPORT smolder NAMESPACE smolder:: FILE smolderTargets.cmake DESTINATION ${package_folder})
write_basic_package_version_file(smolderConfigVersion.cmake COMPATIBILITY SameMajorVersion)
install(FILES smolderConfig.cmake ${CMAKE_CURRENT_BINARY_DIR}/smolderConfigVersion.cmake
        DESTINATION ${package_folder})

# Paths are relative to the file, so the tree may move. Outside /usr, programs also get a run path.
file(RELATIVE_PATH libdir_to_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(run_path "")
configure_file(smolder.pc.in system/smolder.pc @ONLY)
set(run_path " -Wl,-rpath,\${libdir}")
configure_file(smolder.pc.in elsewhere/smolder.pc @ONLY)
install(CODE [[
  set(smolder_place elsewhere)
  if(CMAKE_INSTALL_PREFIX MATCHES "^/usr$|/DEB/.*/usr$")
    set(smolder_place system)
  endif()
]])
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/\${smolder_place}/smolder.pc
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
