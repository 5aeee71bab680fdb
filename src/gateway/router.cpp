#include "gateway/router.hpp"

#include <algorithm>
#include <limits>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "gateway/text_map.hpp"
#include "http/text.hpp"
#include "http/values.hpp"

namespace stopbank::gateway {
namespace {

using Segments = boost::container::small_vector<std::string_view, 16>;

void split(std::string_view path, Segments& segments) {
    while (!path.empty()) {
        const std::string_view segment = http::take_until(path, '/');
        if (!segment.empty()) segments.push_back(segment);
    }
}

// Whether every server reads the path as its segments stand.
bool is_plain(std::string_view path) {
    char previous = 0;
    for (const char byte : path) {
        if (byte == '%' || byte == ';' || byte == '\\' || (byte == '.' && previous == '/')) return false;
        previous = byte;
    }
    return true;
}

// One way in which a server may read a path.
struct Habits {
    bool splits_decoded = false;  // takes %2F and a backslash for slashes, and drops ";parameters"
    bool resolves_dots = false;
    bool merges_slashes = false;  // before it resolves dots
};

struct Reading {
    std::vector<std::string> segments;
    std::size_t climbed_to =
        std::numeric_limits<std::size_t>::max();  // the least depth that ".." went up from
};

Reading read_path(std::string_view path, Habits habits) {
    std::string decoded;
    if (habits.splits_decoded) {
        decoded = percent_decoded(path);
        std::ranges::replace(decoded, '\\', '/');
        path = decoded;
    }
    Reading reading;
    std::size_t depth = 0;
    while (!path.empty()) {
        std::string_view raw = http::take_until(path, '/');
        std::string segment =
            habits.splits_decoded ? std::string(http::take_until(raw, ';')) : percent_decoded(raw);
        if (habits.resolves_dots && segment == "..") {
            reading.climbed_to = std::min(reading.climbed_to, depth);
            if (reading.segments.empty()) continue;
            if (!reading.segments.back().empty()) --depth;
            reading.segments.pop_back();
        } else if (segment.empty() ? !habits.merges_slashes : !(habits.resolves_dots && segment == ".")) {
            if (!segment.empty()) ++depth;
            reading.segments.push_back(std::move(segment));
        }
    }
    std::erase(reading.segments, "");
    return reading;
}

struct Candidate {
    const std::vector<std::string>* methods = nullptr;  // null for any
    std::size_t index = 0;
};

// Nearly always one, which then shares its node's place in the cache.
using Candidates = boost::container::small_vector<Candidate, 1>;

// Later members break ties of the earlier ones.
struct Best {
    std::size_t depth = 0;
    std::size_t host_rank = 0;
    std::size_t method_rank = 0;
    const Candidate* candidate = nullptr;

    [[nodiscard]] auto rank() const {
        return std::tuple(candidate != nullptr, depth, host_rank, method_rank);
    }
};

// Zero when the route does not take the method.
std::size_t method_rank(const std::vector<std::string>* methods, std::string_view method) {
    if (methods == nullptr) return 1;
    const auto names = [&](std::string_view name) {
        return std::ranges::find(*methods, name) != methods->end();
    };

    if (names(method)) return 3;
    return method == "HEAD" && names("GET") ? 2 : 0;
}

}  // namespace

struct Router::Node {
    Candidates any_host;
    TextMap<Candidates> by_host;  // a wildcard is kept as its suffix: ".example.com"
    TextMap<std::unique_ptr<Node>> children;
    std::unique_ptr<Node> any_child;

    void search(std::span<const std::string_view> rest, std::size_t depth, const http::Head& request,
                Best& best) const {
        consider(any_host, depth, 0, request, best);
        if (!by_host.empty()) consider_hosts(depth, request, best);
        if (rest.empty()) return;
        // A named segment is tried first, so that it wins a tie with "*".
        if (const auto child = children.find(rest.front()); child != children.end()) {
            child->second->search(rest.subspan(1), depth + 1, request, best);
        }
        if (any_child) any_child->search(rest.subspan(1), depth + 1, request, best);
    }

    void consider_hosts(std::size_t depth, const http::Head& request, Best& best) const {
        constexpr std::size_t longest_name = 255;
        const std::string_view host = http::host_of(request.authority);
        if (host.size() > longest_name) return;
        boost::container::small_vector<char, longest_name> lowered(host.begin(), host.end());
        std::ranges::transform(lowered, lowered.begin(), http::lower);
        const std::string_view name(lowered.data(), lowered.size());
        for (std::size_t from = 0; from != std::string_view::npos; from = name.find('.', from + 1)) {
            const auto found = by_host.find(name.substr(from));
            if (found != by_host.end()) consider(found->second, depth, name.size() - from, request, best);
        }
    }

    static void consider(const Candidates& candidates, std::size_t depth, std::size_t host_rank,
                         const http::Head& request, Best& best) {
        for (const Candidate& candidate : candidates) {
            const Best offer{depth, host_rank, method_rank(candidate.methods, request.method), &candidate};
            if (offer.method_rank != 0 && offer.rank() > best.rank()) best = offer;
        }
    }

    template <class Path>
    [[nodiscard]] Best best_for(const Path& path, const http::Head& request) const {
        Best best;
        if constexpr (std::is_same_v<Path, Segments>) {
            search({path.data(), path.size()}, 0, request, best);
        } else {
            best = best_for(Segments(path.segments.begin(), path.segments.end()), request);
        }
        return best;
    }
};

Router::Router(std::span<const config::Route> routes) : root_(std::make_unique<Node>()) {
    for (std::size_t index = 0; index < routes.size(); ++index) {
        const config::Route& route = routes[index];
        Node* node = root_.get();
        for (const std::string& segment : read_path(route.path, {}).segments) {
            std::unique_ptr<Node>& child = segment == "*" ? node->any_child : node->children[segment];
            if (!child) child = std::make_unique<Node>();
            node = child.get();
        }
        const Candidate candidate{route.methods.empty() ? nullptr : &route.methods, index};
        if (route.hosts.empty()) node->any_host.push_back(candidate);
        for (const std::string& host : route.hosts) {
            node->by_host[host.starts_with('*') ? host.substr(1) : host].push_back(candidate);
        }
    }
}

Router::~Router() = default;

Router::Match Router::find(const http::Head& request) const {
    const auto match = [](const Best& best) {
        return best.candidate == nullptr ? Match{} : Match{Match::Kind::found, best.candidate->index};
    };
    const std::string_view path = request.target == "*" ? "/" : request.path();
    if (is_plain(path)) {
        Segments segments;
        split(path, segments);
        return match(root_->best_for(segments, request));
    }

    // The path goes on byte for byte, so the policy that it gets must be right however the upstream reads it.
    const Best literal = root_->best_for(read_path(path, {}), request);
    for (const bool splits_decoded : {false, true}) {
        for (const bool merges_slashes : {false, true}) {
            const Reading reading = read_path(path, {splits_decoded, true, merges_slashes});
            const Best other = root_->best_for(reading, request);
            const bool climbs = reading.climbed_to != Reading().climbed_to;
            // A segment such as "a%2Fb" under "*" matches less once it is split, which borrows nothing.
            const bool differs =
                climbs ? other.candidate != literal.candidate : other.rank() > literal.rank();
            if (differs || reading.climbed_to <= literal.depth) return {Match::Kind::ambiguous};
        }
    }
    return match(literal);
}

std::string_view without_prefix(std::string_view target, std::string_view prefix) {
    for (auto count = std::ranges::count(prefix, '/'); count > 0; --count) {
        const std::size_t start = std::min(target.find_first_not_of('/'), target.size());
        target.remove_prefix(std::min(target.find_first_of("/?", start), target.size()));
    }
    return target;
}

std::string percent_decoded(std::string_view text) {
    std::string decoded;
    for (std::size_t at = 0; at < text.size(); ++at) {
        const std::string_view digits = text.substr(at + 1, 2);
        unsigned char byte = 0;
        const bool escape = text[at] == '%' && digits.size() == 2 &&
                            std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end();
        decoded += escape ? static_cast<char>(byte) : text[at];
        if (escape) at += 2;
    }
    return decoded;
}

}  // namespace stopbank::gateway
