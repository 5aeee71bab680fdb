#pragma once

// A fleet as one replica sees it, for people and for metrics. Rates are in requests a second.

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "stopbank/time.hpp"

namespace stopbank::fleet {

struct LimitView {
    double max = 0;
    double share = 0;
    double use = 0;
};

struct ReplicaView {
    std::string name;
    std::string_view state;
    Duration silence{};
    std::map<std::string, LimitView> limits;
};

struct View {
    std::string name;
    std::string replica;
    std::string_view state;
    bool leased = false;
    bool alarm = false;  // it serves, or has stopped, outside the bound
    std::string error;   // of the last renewal
    std::map<std::string, LimitView> limits;
    std::vector<ReplicaView> replicas;
    Duration age{};  // of `replicas`
};

struct Forgetting {
    enum class Result : std::uint8_t { forgotten, unknown, alive, store_failed };

    Result result = Result::unknown;
    std::string error;
};

}  // namespace stopbank::fleet
