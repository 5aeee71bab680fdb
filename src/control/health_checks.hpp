#pragma once

// Active health checks of one upstream's endpoints, on the control thread. Each uses a new connection, so it
// also shows that the endpoint still accepts them. An endpoint's first check decides at once; after that it
// takes `rise` passes or `fall` failures in a row to change the verdict.

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "config/config.hpp"
#include "http/origin.hpp"
#include "stopbank/random.hpp"

namespace stopbank::control {

class HealthChecks {
public:
    // `cause` is empty for a healthy endpoint.
    using OnVerdict = std::function<void(const std::string& address, std::string_view cause, bool first)>;

    HealthChecks(net::Loop& loop, http::Client& client, OnVerdict on_verdict);
    ~HealthChecks();

    void configure(config::HealthCheck settings, std::shared_ptr<const http::Transport> transport) {
        settings_ = std::move(settings);
        transport_ = std::move(transport);
    }
    void set_endpoints(const std::vector<EndpointSpec>& endpoints);
    // Some endpoint is healthy, or every one has been judged.
    [[nodiscard]] bool conclusive() const;

private:
    class Watch;

    net::Loop& loop_;
    http::Client& client_;
    OnVerdict on_verdict_;
    config::HealthCheck settings_;
    std::shared_ptr<const http::Transport> transport_;
    Random random_;
    std::map<std::string, std::unique_ptr<Watch>> watches_;
};

}  // namespace stopbank::control
