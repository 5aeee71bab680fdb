# The component `library`: what find_package(stopbank) finds.
include(CMakePackageConfigHelpers)

add_library(stopbank::stopbank ALIAS stopbank_guard)
set_target_properties(stopbank_guard PROPERTIES EXPORT_NAME stopbank)
set_target_properties(stopbank_policy PROPERTIES EXPORT_NAME policy)
target_compile_features(stopbank_policy PUBLIC cxx_std_23)

# They may be linked into a shared library, and must lose no inlining by it.
foreach(target stopbank_guard stopbank_policy)
    set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
    target_compile_options(${target} PRIVATE -fno-semantic-interposition)
endforeach()

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/stopbank)
write_basic_package_version_file(stopbank-config-version.cmake COMPATIBILITY SameMajorVersion)

install(TARGETS stopbank_guard stopbank_policy EXPORT stopbank-targets COMPONENT library
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/stopbank TYPE INCLUDE COMPONENT library)
install(EXPORT stopbank-targets NAMESPACE stopbank:: DESTINATION ${package_dir} COMPONENT library)
install(FILES cmake/stopbank-config.cmake ${PROJECT_BINARY_DIR}/stopbank-config-version.cmake
        DESTINATION ${package_dir} COMPONENT library)

set(library_docs ${CMAKE_INSTALL_DATAROOTDIR}/doc/libstopbank-dev)
install(FILES LICENSE RENAME copyright DESTINATION ${library_docs} COMPONENT library)
install(FILES docs/library.md docs/policies.md DESTINATION ${library_docs} COMPONENT library)
install(DIRECTORY examples/library/ DESTINATION ${library_docs}/example COMPONENT library)
