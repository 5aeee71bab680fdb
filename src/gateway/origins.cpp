#include "gateway/origins.hpp"

namespace stopbank::gateway {
namespace {

constexpr Duration sweep_interval = std::chrono::seconds(1);

}  // namespace

Origins::Origins(net::Loop& loop, http::Client& client)
    : loop_(loop), client_(client), sweep_timer_(loop, [this] { sweep(); }) {}

http::Origin& Origins::of(Endpoint& endpoint) {
    if (entries_.empty()) sweep_timer_.set(loop_.now() + sweep_interval);
    Entry& entry = entries_[&endpoint];
    // A new endpoint may stand where a departed one stood.
    if (entry.endpoint.expired()) {
        if (entry.origin) entry.origin->retire();
        const auto address = net::Address::parse(endpoint.spec().address).value_or(net::Address());
        entry = {endpoint.weak_from_this(), std::make_shared<http::Origin>(client_, address)};
    }
    return *entry.origin;
}

void Origins::sweep() {
    boost::unordered::erase_if(entries_, [](const auto& entry) {
        const auto endpoint = entry.second.endpoint.lock();
        const bool departed = !endpoint || endpoint->retired();
        if (departed) entry.second.origin->retire();
        return departed;
    });
    if (!entries_.empty()) sweep_timer_.set(loop_.now() + sweep_interval);
}

}  // namespace stopbank::gateway
