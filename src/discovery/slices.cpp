#include "discovery/slices.hpp"

#include <algorithm>

#include "discovery/json.hpp"
#include "net/spelling.hpp"

namespace stopbank::discovery {
namespace {

// Added up, these order the endpoints. A dual-stack pod is listed in both families and must count once.
constexpr std::uint32_t priority_of_ipv6 = 1;
constexpr std::uint32_t priority_of_terminating = 2;

// Longer than Kubernetes allows, for a name (253) or a version.
constexpr std::size_t max_identifier_bytes = 1024;

std::string_view identifier(Json field) {
    const std::string_view text = field.text();
    if (text.empty() || text.size() > max_identifier_bytes) {
        throw BadReply("an object in the reply lacks its name or resourceVersion");
    }
    return text;
}

struct PortChoice {
    std::int64_t number = 0;
    std::string problem;
};

PortChoice choose_port(Json slice, const std::string& wanted) {
    auto ports = slice["ports"].items();
    std::erase_if(ports, [](Json port) {
        return !port["port"].integer() || (!port["protocol"].is_absent() && port["protocol"].text() != "TCP");
    });
    const auto wanted_number = net::integer<std::uint16_t>(wanted);
    // A headless service need declare no ports.
    if (ports.empty() && wanted_number) return {*wanted_number};

    std::string offered;
    for (const Json port : ports) {
        const std::int64_t number = port["port"].integer().value_or(0);
        if (wanted.empty() ? ports.size() == 1 : port["name"].text() == wanted || wanted_number == number) {
            return {number};
        }
        offered += (offered.empty() ? "" : ", ") + std::to_string(number);
    }
    if (ports.empty()) return {.problem = "the service has no TCP port: set `port` to a number"};
    return {.problem =
                (wanted.empty() ? "the service has several ports" : "the service has no port " + wanted) +
                ": set `port` to a port's name, or to a number that the pods listen on (" + offered + ")"};
}

Slices::Slice read_slice(Json object, const std::string& wanted_port) {
    Slices::Slice slice;
    const auto endpoints = object["endpoints"].items();
    if (endpoints.empty()) return slice;
    const PortChoice port = choose_port(object, wanted_port);
    slice.port_problem = port.problem;
    if (!port.problem.empty()) return slice;

    const std::uint32_t family = object["addressType"].text() == "IPv6" ? priority_of_ipv6 : 0;
    for (const Json endpoint : endpoints) {
        const Json conditions = endpoint["conditions"];
        const bool ready = conditions["ready"].flag_or(true);
        const bool terminating = conditions["terminating"].flag_or(false);
        if (!(terminating ? conditions["serving"].flag_or(ready) : ready)) continue;

        const auto addresses = endpoint["addresses"].items();
        auto target = addresses.empty() ? std::nullopt : make_target(addresses.front().text(), port.number);
        if (!target) {
            ++slice.skipped;
            continue;
        }
        target->priority = family + (terminating ? priority_of_terminating : 0);
        slice.targets.push_back(std::move(*target));
    }
    return slice;
}

}  // namespace

std::string Slices::add_page(std::string_view body) {
    const JsonDocument document(body);
    const Json page = document.root();
    if (page["kind"].text() != "EndpointSliceList" && !page["items"].is_list()) {
        throw BadReply("the reply is not a list of EndpointSlices");
    }
    version_ = identifier(page["metadata"]["resourceVersion"]);
    for (const Json item : page["items"].items()) {
        put(identifier(item["metadata"]["name"]), read_slice(item, port_));
    }
    return std::string(page["metadata"]["continue"].text());
}

Slices::Progress Slices::add_events(std::string& stream) {
    Progress progress = Progress::unchanged;
    std::size_t start = 0;
    for (auto end = stream.find('\n'); end != std::string::npos; end = stream.find('\n', start)) {
        progress = std::max(progress, add_event(std::string_view(stream).substr(start, end - start)));
        start = end + 1;
    }
    stream.erase(0, start);
    return progress;
}

Slices::Progress Slices::add_event(std::string_view line) {
    constexpr std::int64_t gone = 410;
    if (line.find_first_not_of(" \r") == std::string_view::npos) return Progress::unchanged;
    const JsonDocument document(line);
    const std::string_view type = document.root()["type"].text();
    const Json object = document.root()["object"];
    if (type == "ERROR") {
        const std::int64_t code = object["code"].integer().value_or(0);
        if (code == gone) return Progress::expired;
        throw BadReply("the watch ended with status " + std::to_string(code));
    }
    version_ = identifier(object["metadata"]["resourceVersion"]);
    if (type == "ADDED" || type == "MODIFIED") {
        put(identifier(object["metadata"]["name"]), read_slice(object, port_));
    } else if (type == "DELETED") {
        remove(identifier(object["metadata"]["name"]));
    } else {
        return Progress::unchanged;
    }
    return Progress::changed;
}

void Slices::put(std::string_view name, Slice slice) {
    remove(name);
    entries_ += 1 + slice.targets.size();
    slices_.emplace(name, std::move(slice));
    if (entries_ > max_targets) throw BadReply(too_many_targets);
}

void Slices::remove(std::string_view name) {
    const auto found = slices_.find(name);
    if (found == slices_.end()) return;
    entries_ -= 1 + found->second.targets.size();
    slices_.erase(found);
}

Answer Slices::answer() const {
    Answer answer;
    std::string port_problem;
    for (const auto& [name, slice] : slices_) {
        answer.targets.append_range(slice.targets);
        answer.skipped += slice.skipped;
        if (!slice.port_problem.empty()) port_problem = slice.port_problem;
    }
    // While a rollout adds a port, only some slices have it.
    if (answer.targets.empty() && !port_problem.empty()) throw BadReply(port_problem);
    if (slices_.empty()) answer.why_empty = "the namespace has no EndpointSlice of this service";
    return answer;
}

}  // namespace stopbank::discovery
