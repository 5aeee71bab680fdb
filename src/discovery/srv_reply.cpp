#include "discovery/srv_reply.hpp"

#include <arpa/nameser.h>

#include <algorithm>
#include <memory>

#include <ares.h>

namespace stopbank::discovery {
namespace {

// RFC 2782 gives weight 0 "a very small chance" beside other weights: here a hundredth of weight 1.
constexpr std::uint32_t weight_scale = 100;

// c-ares 1.18 does not report the TTL of SRV records, so this walks the packet (RFC 1035, section 4.1).
class PacketWalk {
public:
    explicit PacketWalk(std::span<const unsigned char> packet) : rest_(packet) {}

    std::optional<Duration> shortest_ttl() {
        take(4);  // id, flags
        const std::uint32_t questions = number(2);
        const std::uint32_t answers = number(2);
        take(4);  // the counts of the other sections
        for (std::uint32_t i = 0; i < questions; ++i) skip_name_type_and_class();
        std::optional<Duration> shortest;
        for (std::uint32_t i = 0; i < answers; ++i) {
            skip_name_type_and_class();
            const std::chrono::seconds ttl(static_cast<std::int32_t>(number(4)));
            shortest = std::min<Duration>(shortest.value_or(ttl), ttl);
            take(number(2));
        }
        return shortest;
    }

private:
    std::span<const unsigned char> take(std::size_t count) {
        if (count > rest_.size()) throw BadReply("the DNS reply is cut short");
        const auto taken = rest_.first(count);
        rest_ = rest_.subspan(count);
        return taken;
    }

    std::uint32_t number(std::size_t bytes) {
        std::uint32_t value = 0;
        for (const unsigned char byte : take(bytes)) value = value << 8U | byte;
        return value;
    }

    void skip_name_type_and_class() {
        std::uint32_t length = number(1);
        for (; length != 0 && length < NS_CMPRSFLGS; length = number(1)) take(length);
        if (length != 0) take(1);  // the rest of a pointer
        take(4);
    }

    std::span<const unsigned char> rest_;
};

void scale_weights(std::vector<Target>& targets) {
    const auto is_zero = [](const Target& target) { return target.weight == 0; };
    if (std::ranges::none_of(targets, is_zero)) return;
    for (Target& target : targets) target.weight = is_zero(target) ? 1 : target.weight * weight_scale;
}

}  // namespace

SrvReply read_srv_reply(std::span<const unsigned char> packet) {
    SrvReply reply{.ttl = PacketWalk(packet).shortest_ttl()};
    std::unique_ptr<ares_srv_reply, decltype(&ares_free_data)> records(nullptr, ares_free_data);
    const int status =
        ares_parse_srv_reply(packet.data(), static_cast<int>(packet.size()), std::out_ptr(records));
    if (status != ARES_SUCCESS && status != ARES_ENODATA) throw BadReply("the DNS reply is malformed");

    for (const auto* record = records.get(); record != nullptr; record = record->next) {
        const std::string_view host = record->host;
        if (host.empty()) continue;  // the target ".": the service is not offered
        auto target = make_target(host, record->port);
        if (!target) {
            ++reply.answer.skipped;
            continue;
        }
        // A target is a full name, so search domains must not apply. Only the bare `localhost` is built in.
        if (target->named && host != "localhost" && !host.ends_with('.')) target->host += '.';
        target->weight = record->weight;
        target->priority = record->priority;
        reply.answer.targets.push_back(std::move(*target));
    }
    scale_weights(reply.answer.targets);
    return reply;
}

}  // namespace stopbank::discovery
