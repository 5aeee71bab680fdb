# The layers, lowest first. Each links only what it lists.

stopbank_component(policy)
stopbank_component(guard stopbank_policy Threads::Threads)
if(NOT STOPBANK_GATEWAY)
    return()
endif()

find_package(OpenSSL REQUIRED)
stopbank_component(net fmt::fmt-header-only Boost::headers OpenSSL::SSL Threads::Threads)

pkg_check_modules(nghttp2 REQUIRED IMPORTED_TARGET libnghttp2)
stopbank_component(http stopbank_net PkgConfig::nghttp2)

find_library(YAML_CPP libyaml-cpp.a REQUIRED)
stopbank_component(config stopbank_net ${YAML_CPP})

pkg_check_modules(registry_clients REQUIRED IMPORTED_TARGET libcares libcurl)
stopbank_component(discovery stopbank_net PkgConfig::registry_clients Boost::json)

pkg_check_modules(databases REQUIRED IMPORTED_TARGET sqlite3 libpq)
stopbank_component(store stopbank_net PkgConfig::databases)

stopbank_component(fleet stopbank_policy stopbank_store Boost::json)

stopbank_component(plan stopbank_policy)

stopbank_component(gateway stopbank_policy stopbank_http stopbank_config Boost::json)

stopbank_component(writes stopbank_gateway stopbank_store OpenSSL::Crypto)
stopbank_component(jobs stopbank_writes)

stopbank_component(admin stopbank_jobs)
target_compile_definitions(stopbank_admin PUBLIC STOPBANK_VERSION="${PROJECT_VERSION}")
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED DOC "Chart.js 3, from libjs-chart.js")
file(GLOB dashboard CONFIGURE_DEPENDS admin/dashboard/*)
set(embed ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
add_custom_command(OUTPUT assets.cpp DEPENDS ${dashboard} ${CHART_JS} ${embed} VERBATIM
                   COMMAND ${CMAKE_COMMAND} -DOUTPUT=assets.cpp "-DFILES=${dashboard};${CHART_JS}" -P ${embed})
target_sources(stopbank_admin PRIVATE assets.cpp)

stopbank_component(control stopbank_fleet stopbank_admin stopbank_discovery stopbank_store)
stopbank_component(demo stopbank_control)

stopbank_component(forecast stopbank_plan stopbank_jobs)

find_package(CLI11 REQUIRED)
file(GLOB_RECURSE cli_sources CONFIGURE_DEPENDS cli/*.cpp)
stopbank_program(stopbank "${cli_sources}" stopbank_control stopbank_demo stopbank_forecast Boost::url CLI11::CLI11)
# With its C++ libraries inside, the program runs on a server whose own are older than the compiler.
target_link_options(stopbank PRIVATE $<$<CONFIG:Release>:-static-libstdc++ -static-libgcc>)
