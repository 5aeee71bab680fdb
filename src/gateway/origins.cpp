#include "gateway/origins.hpp"

namespace stopbank::gateway {
namespace {

constexpr Duration sweep_interval = std::chrono::seconds(1);

}  // namespace

std::shared_ptr<http::Origin> new_origin(http::Client& client, const EndpointSpec& endpoint,
                                         http::Transport transport) {
    const auto address = net::Address::parse(endpoint.address).value_or(net::Address());
    const auto* listed = static_cast<const http::Transport*>(endpoint.transport.get());
    if (listed != nullptr && !listed->same_protocols(transport)) transport = *listed;
    if (transport.server_name.empty())
        transport.server_name = endpoint.name.empty() ? address.ip() : endpoint.name;
    if (transport.server_name.ends_with('.')) transport.server_name.pop_back();
    return std::make_shared<http::Origin>(client, address, std::move(transport));
}

std::string_view own_authority(const EndpointSpec& endpoint) {
    if (!endpoint.host.empty()) return endpoint.host;
    return endpoint.address.starts_with("unix:") ? "localhost" : std::string_view(endpoint.address);
}

Origins::Origins(net::Loop& loop, http::Client& client)
    : loop_(loop), client_(client), sweep_timer_(loop, [this] { sweep(); }) {}

http::Origin& Origins::of(Endpoint& endpoint, const std::shared_ptr<const http::Transport>& transport) {
    if (entries_.empty()) sweep_timer_.set(loop_.now() + sweep_interval);
    Entry& entry = entries_[&endpoint];
    // A new endpoint may stand where a departed one stood.
    if (entry.endpoint.expired() || entry.transport != transport) {
        if (entry.origin) entry.origin->retire();
        entry = {endpoint.weak_from_this(), transport, new_origin(client_, endpoint.spec(), *transport)};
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
