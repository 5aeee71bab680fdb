#include "gateway/router.hpp"

#include <algorithm>
#include <bit>
#include <vector>

#include <boost/container/small_vector.hpp>

#include "gateway/path_readings.hpp"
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

// A path is refused unread if it has more than 32 readings, or they come to more than 256 KiB.
bool too_costly(std::string_view path, Habits habits) {
    return std::max<std::size_t>(path.size(), 8U << 10U) << std::popcount(habits) > 256U << 10U;
}

std::string_view without_segments(std::string_view target, std::size_t count) {
    for (; count > 0; --count) {
        const std::size_t start = std::min(target.find_first_not_of('/'), target.size());
        target.remove_prefix(std::min(target.find_first_of("/?", start), target.size()));
    }
    return target;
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
    const auto names = [&](std::string_view name) { return std::ranges::contains(*methods, name); };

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

    [[nodiscard]] Best best_for(const Segments& path, const http::Head& request) const {
        Best best;
        search({path.data(), path.size()}, 0, request, best);
        return best;
    }

    [[nodiscard]] Best best_for(std::span<const std::string> path, const http::Head& request) const {
        return best_for(Segments(path.begin(), path.end()), request);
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
    const Habits relevant = habits_that_matter(path);
    if (too_costly(path, relevant)) return {Match::Kind::ambiguous};
    const std::vector<std::string> written = read_path(path, {}).segments;
    const Best literal = root_->best_for(written, request);
    const auto stays = [&](Habits habits) {
        const PathReading reading = read_path(path, habits);
        const Best other = root_->best_for(reading.segments, request);
        if (reading.climbed_to != PathReading::never_climbed) {
            // The rest must hold by itself too, since `strip_prefix` may send it on alone.
            return other.candidate == literal.candidate && reading.climbed_to > literal.depth &&
                   read_path(without_segments(path, literal.depth), habits).climbed_to > 0;
        }
        // A segment such as "a%2Fb" under "*" matches less once it is split. That borrows nothing, as long as
        // the route that is left covers the written path too.
        const auto front = std::span(written).first(std::min(other.depth, written.size()));
        return other.candidate == nullptr || root_->best_for(front, request).candidate == other.candidate;
    };
    for (Habits habits = relevant; habits != 0; habits = (habits - 1) & relevant) {  // every subset
        if (!stays(habits)) return {Match::Kind::ambiguous};
    }
    return match(literal);
}

std::string_view without_prefix(std::string_view target, std::string_view prefix) {
    return without_segments(target, std::ranges::count(prefix, '/'));
}

}  // namespace stopbank::gateway
