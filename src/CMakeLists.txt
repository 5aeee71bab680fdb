# The layers, lowest first. Each may use only what it lists.

# policy

# net and http

# config

# discovery
pkg_check_modules(registry_clients REQUIRED IMPORTED_TARGET libcares libcurl)
stopbank_component(discovery PkgConfig::registry_clients Boost::json fmt::fmt Threads::Threads)

# store

# plan

# gateway and admin

# cli
