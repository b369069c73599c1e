# What `cmake --install` copies. Each of the components Runtime, Tools and
# Compiler brings its own file of targets for JaggedConfig.cmake to load.

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Jagged)

# jagged_install(<component> <targets>...)
function(jagged_install component)
  set_target_properties(${ARGN} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${ARGN} EXPORT Jagged${component}Targets
    RUNTIME COMPONENT ${component}
    LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT ${component}
    ARCHIVE COMPONENT ${component}
    INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT Jagged${component}Targets NAMESPACE Jagged::
    DESTINATION ${package_dir} COMPONENT ${component})
endfunction()

file(RELATIVE_PATH package_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/cmake/Jagged ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/JaggedConfig.cmake.in package/JaggedConfig.cmake @ONLY)
write_basic_package_version_file(package/JaggedConfigVersion.cmake
  COMPATIBILITY SameMinorVersion)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/
  DESTINATION ${package_dir} COMPONENT Runtime)
install(FILES NOTICE TYPE DOC COMPONENT Runtime)

set_target_properties(jagged_runtime PROPERTIES EXPORT_NAME RuntimeStatic)
set_target_properties(jagged_runtime_shared PROPERTIES EXPORT_NAME Runtime)
jagged_install(Runtime jagged_runtime jagged_runtime_shared)
install(DIRECTORY runtime/include/ TYPE INCLUDE COMPONENT Runtime)
get_target_property(dlpack_dir dlpack::dlpack INTERFACE_INCLUDE_DIRECTORIES)
install(FILES ${dlpack_dir}/dlpack/dlpack.h
  DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/jagged/dlpack COMPONENT Runtime)

set_target_properties(JaggedPlugin PROPERTIES EXPORT_NAME Plugin)
jagged_install(Tools
  jagged-compile jagged-lsp-server jagged-opt jagged-run JaggedPlugin)

# JaggedDialect becomes Jagged::Dialect, and so on.
get_property(libraries GLOBAL PROPERTY JAGGED_LIBRARIES)
list(FILTER libraries EXCLUDE REGEX "Support$")
foreach(library IN LISTS libraries)
  string(REGEX REPLACE "^Jagged" "" name ${library})
  set_target_properties(${library} PROPERTIES EXPORT_NAME ${name})
  target_compile_features(${library} INTERFACE $<INSTALL_INTERFACE:cxx_std_20>)
  target_link_libraries(${library} INTERFACE
    $<INSTALL_INTERFACE:Jagged::MLIRHeaders>)
endforeach()
jagged_install(Compiler ${libraries})

# The other headers in include/JaggedDialect are shared by our own libraries.
file(STRINGS cmake/PublicHeaders.txt headers)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  cmake/PublicHeaders.txt)
foreach(header IN LISTS headers)
  set(root ${PROJECT_SOURCE_DIR})
  if(header MATCHES "[.]inc$")
    set(root ${PROJECT_BINARY_DIR})
  endif()
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${root}/include/${header}
    DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/${folder} COMPONENT Compiler)
endforeach()
