#pragma once

#include <memory>

#include <boost/unordered/unordered_flat_map.hpp>

#include "http/origin.hpp"
#include "stopbank/policy.hpp"

namespace stopbank::gateway {

// One worker's connection pool for each endpoint that it has called. The pools of departed endpoints drain.
class Origins {
public:
    Origins(net::Loop& loop, http::Client& client);

    http::Origin& of(Endpoint& endpoint);

private:
    struct Entry {
        std::weak_ptr<const Endpoint> endpoint;
        std::shared_ptr<http::Origin> origin;
    };

    void sweep();

    net::Loop& loop_;
    http::Client& client_;
    boost::unordered_flat_map<const Endpoint*, Entry> entries_;
    net::Timer sweep_timer_;
};

}  // namespace stopbank::gateway
