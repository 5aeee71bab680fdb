#pragma once

// Callers that take the given servers in turn, wait for so long, and never try again.

#include <memory>
#include <vector>

#include "demo/script.hpp"
#include "demo/tally.hpp"
#include "http/origin.hpp"

namespace stopbank::demo {

class Callers {
public:
    Callers(net::Loop& loop, const std::vector<net::Address>& servers);

    // The result is in the tally once `patience` has passed. The tally must outlive that, or the callers.
    void call(const Errand& errand, std::string_view tenant, Tally& tally);
    // A call could not be made for want of descriptors, so the tallies no longer describe the servers.
    [[nodiscard]] bool ran_short() const { return ran_short_; }

private:
    class Call;

    net::Loop& loop_;
    bool ran_short_ = false;
    http::Client client_;
    std::vector<std::shared_ptr<http::Origin>> origins_;
    std::size_t calls_ = 0;
};

}  // namespace stopbank::demo
