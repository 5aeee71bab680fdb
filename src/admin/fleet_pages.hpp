#pragma once

// The fleet's part of the admin port.

#include <boost/json/object.hpp>

#include "admin/api.hpp"
#include "admin/exposition.hpp"

namespace stopbank::admin {

inline constexpr std::string_view replica_prefix = "/fleet/replicas/";

boost::json::object describe_fleet(const fleet::View& fleet);
void write_fleet(Exposition& page, const std::optional<fleet::View>& fleet);
// For DELETE on a replica.
void forget_replica(const Request& request, Controls& controls, const Respond& respond);

}  // namespace stopbank::admin
