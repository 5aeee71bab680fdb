#pragma once

#include <memory>

#include <boost/unordered/unordered_flat_map.hpp>

#include "http/origin.hpp"
#include "stopbank/policy.hpp"

namespace stopbank::gateway {

// An endpoint is spoken to in the protocols that it was listed for, even by a request from before or after a
// reload that changed them. Within those, `transport` has the certificates that are current.
std::shared_ptr<http::Origin> new_origin(http::Client& client, const EndpointSpec& endpoint,
                                         http::Transport transport);

// For a request that has no Host of its own.
std::string_view own_authority(const EndpointSpec& endpoint);

// One worker's connection pool for each endpoint that it has called. The pools of departed endpoints drain.
class Origins {
public:
    Origins(net::Loop& loop, http::Client& client);

    http::Origin& of(Endpoint& endpoint, const std::shared_ptr<const http::Transport>& transport);

private:
    struct Entry {
        std::weak_ptr<const Endpoint> endpoint;
        std::shared_ptr<const http::Transport> transport;
        std::shared_ptr<http::Origin> origin;
    };

    void sweep();

    net::Loop& loop_;
    http::Client& client_;
    boost::unordered_flat_map<const Endpoint*, Entry> entries_;
    net::Timer sweep_timer_;
};

}  // namespace stopbank::gateway
