# The Debian packages stopbank and libstopbank-dev.

# Only the package has these, as `cmake --install` must not overwrite an operator's file.
install(FILES deploy/stopbank.yaml DESTINATION /etc/stopbank COMPONENT debian EXCLUDE_FROM_ALL)
# The notices of what is compiled into the program.
foreach(package libcli11-dev libfmt-dev libyaml-cpp-dev libjs-chart.js)
    install(FILES /usr/share/doc/${package}/copyright RENAME copyright.${package} TYPE DOC OPTIONAL
            COMPONENT debian EXCLUDE_FROM_ALL)
endforeach()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Stopbank maintainers")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_STRIP_FILES ON)
set(CPACK_COMPONENTS_ALL runtime debian library)
set(CPACK_COMPONENT_RUNTIME_GROUP gateway)
set(CPACK_COMPONENT_DEBIAN_GROUP gateway)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

set(CPACK_DEBIAN_GATEWAY_PACKAGE_NAME stopbank)
set(CPACK_DEBIAN_GATEWAY_PACKAGE_SECTION net)
set(CPACK_DEBIAN_GATEWAY_DESCRIPTION
    "Deadlines, adaptive admission, fair queues, retries and circuit breakers\nin front of HTTP and gRPC services.")
set(CPACK_DEBIAN_GATEWAY_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_GATEWAY_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_GATEWAY_PACKAGE_CONTROL_EXTRA conffiles postinst prerm postrm)
list(TRANSFORM CPACK_DEBIAN_GATEWAY_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/deploy/debian/)

set(CPACK_DEBIAN_LIBRARY_PACKAGE_NAME libstopbank-dev)
set(CPACK_DEBIAN_LIBRARY_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_LIBRARY_DESCRIPTION "The gateway's policies as a static C++23 library, with a CMake package.")

include(CPack)
