#pragma once

// Chooses a request's route: the longest path, then the most exact host, then a route that names the method.

#include <cstddef>
#include <memory>
#include <span>
#include <string_view>

#include "config/config.hpp"
#include "http/message.hpp"

namespace stopbank::gateway {

class Router {
public:
    struct Match {
        enum class Kind : std::uint8_t {
            found,
            none,
            ambiguous,  // servers read this path in several ways, and not all of them lead to one route
        };
        Kind kind = Kind::none;
        std::size_t route = 0;
    };

    // The routes must outlive the router.
    explicit Router(std::span<const config::Route> routes);
    ~Router();

    [[nodiscard]] Match find(const http::Head& request) const;

private:
    struct Node;
    std::unique_ptr<Node> root_;
};

// What is left of a target once as many segments are taken from its front as `prefix` has.
std::string_view without_prefix(std::string_view target, std::string_view prefix);

}  // namespace stopbank::gateway
