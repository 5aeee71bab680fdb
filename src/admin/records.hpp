#pragma once

// The admin port's view of the store: /jobs, /keys, and their parts of /status and /metrics.

#include <boost/json/fwd.hpp>

#include "admin/api.hpp"
#include "admin/exposition.hpp"

namespace stopbank::admin {

[[nodiscard]] bool names_records(std::string_view path);
// `desk` is null without a store.
void handle_records(const Request& request, jobs::Desk* desk, const Respond& respond);

void describe_records(boost::json::object& page, const View& view);
void write_records(Exposition& page, jobs::Desk& desk, TimePoint now);

}  // namespace stopbank::admin
