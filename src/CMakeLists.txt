# The layers, lowest first. Each may use only what it lists.

stopbank_component(policy)

stopbank_component(net fmt::fmt Boost::headers Threads::Threads)
stopbank_component(http stopbank_net)

# config
find_package(yaml-cpp REQUIRED)
stopbank_component(config Boost::headers fmt::fmt yaml-cpp)

# discovery
pkg_check_modules(registry_clients REQUIRED IMPORTED_TARGET libcares libcurl)
stopbank_component(discovery PkgConfig::registry_clients Boost::json fmt::fmt Threads::Threads)

# store

# plan

# gateway and admin

# cli
