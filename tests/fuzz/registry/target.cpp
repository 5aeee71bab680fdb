// What registries send. The first byte says which: Consul, Eureka, a Kubernetes list and watch, or DNS.
//
// - A reader throws only BadReply, whose text is plain and quotes no name from the reply.
// - Every target that comes out can be called.
// - One entry has no bearing on another, and a watch gives the same however it is split or repeated.

#include <algorithm>

#include <fmt/core.h>

#include "discovery/registry_replies.hpp"
#include "discovery/slices.hpp"
#include "discovery/srv_reply.hpp"
#include "fuzzing.hpp"
#include "net/address.hpp"

namespace stopbank::fuzzing {
namespace {

using namespace discovery;

// The seeds use it as a name.
constexpr std::string_view marker = "private";

Answer callable(Answer answer) {
    for (const Target& target : answer.targets) {
        const std::string& host = target.host;
        require(target.port != 0 && target.weight != 0, "a target has a port and a weight", host);
        if (target.named) {
            constexpr std::string_view allowed =
                "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.";
            require(
                !host.empty() && host.size() <= 254 && host.find_first_not_of(allowed) == std::string::npos,
                "a name is fit for DNS and for a Host field", host);
        } else {
            const bool v6 = host.contains(':');
            const auto address = net::Address::parse(v6 ? "[" + host + "]:1" : host + ":1");
            require(address && address->ip() == host && host != "0.0.0.0" && host != "::",
                    "an address has one spelling, and is that of some machine", host);
        }
    }
    return answer;
}

void check_consul(std::string_view body) {
    const Answer once = callable(read_consul_reply(body));
    if (once.targets.empty()) return;
    const std::string_view entries = body.substr(0, body.rfind(']')).substr(body.find('[') + 1);
    std::vector<Target> expected = once.targets;
    expected.append_range(once.targets);
    const Answer twice = read_consul_reply(fmt::format("[{0}, null, {0}]", entries));
    require(twice.targets == expected && twice.skipped == 2 * once.skipped + 1, "entries are independent");
}

// Absent if the stream is refused.
std::optional<std::string> after_watching(Slices& slices, std::string_view events, std::uint32_t most) {
    std::string stream;
    auto progress = Slices::Progress::unchanged;
    try {
        in_pieces(events, most, [&](std::string_view piece) {
            progress = std::max(progress, slices.add_events(stream += piece));
        });
        std::string state = fmt::format("{} {} {}", static_cast<int>(progress), slices.version(), stream);
        for (const Target& target : callable(slices.answer()).targets) {
            state += fmt::format("\n{} {} {}", target.host, target.port, target.priority);
        }
        return state;
    } catch (const BadReply&) {
        return std::nullopt;
    }
}

// The first line is a page of the list, and the rest is the watch.
void check_kubernetes(std::string_view text, const std::string& port) {
    const std::string_view page = text.substr(0, text.find('\n'));
    const std::string_view events = text.substr(page.size());
    Slices slices(port);
    std::ignore = slices.add_page(page);
    Slices split = slices;
    const auto expected = after_watching(slices, events, UINT32_MAX);
    require(after_watching(split, events, 40) == expected, "a watch is the same however it is split");
    require(!expected || after_watching(split, events, UINT32_MAX) == expected, "events may be repeated");
    std::ignore = slices.answer();
}

void check_srv(std::string_view bytes) {
    const std::vector<unsigned char> packet(bytes.begin(), bytes.end());
    const SrvReply reply = read_srv_reply(packet);
    for (const Target& target : callable(reply.answer).targets) {
        require(reply.ttl.has_value(), "records have a time to live");
        require(!target.named || target.host.ends_with('.') || target.host == "localhost",
                "no search domain applies to a target", target.host);
    }
}

}  // namespace

void check(std::string_view input) {
    if (input.empty()) return;
    const std::string_view body = input.substr(1);
    try {
        switch (input[0]) {
            case 'c': return check_consul(body);
            case 'e': return void(callable(read_eureka_reply(body)));
            case 'k': return check_kubernetes(body, "");
            case 'l': return check_kubernetes(body, "web");
            case 'm': return check_kubernetes(body, "8080");
            default: return check_srv(body);
        }
    } catch (const BadReply& bad) {
        const std::string_view text = bad.what();
        const auto plain = [](char byte) { return byte >= ' ' && byte <= '~'; };
        require(std::ranges::all_of(text, plain) && !text.contains(marker),
                "an error does not quote the reply", text);
    }
}

}  // namespace stopbank::fuzzing
