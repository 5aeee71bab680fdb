#include "discovery/registry_replies.hpp"

#include <algorithm>

#include "discovery/json.hpp"
#include "net/spelling.hpp"

namespace stopbank::discovery {
namespace {

// Consul's own ceiling. Eureka, which has none, is held to the same.
constexpr std::int64_t max_weight = 65535;

// A weight of 0 is an instance that wants no traffic. An absent one is 1.
void add(Answer& answer, std::optional<Target> target, Json weight_field) {
    const std::int64_t weight = weight_field.is_absent() ? 1 : weight_field.integer().value_or(-1);
    if (!target || weight < 0 || weight > max_weight) {
        ++answer.skipped;
    } else if (weight > 0) {
        target->weight = static_cast<std::uint32_t>(weight);
        answer.targets.push_back(std::move(*target));
    }
}

void add_consul_entry(Answer& answer, Json entry) {
    bool warning = false;
    for (const Json check : entry["Checks"].items()) {
        const std::string_view status = check["Status"].text();
        if (status != "passing" && status != "warning") return;
        warning = warning || status == "warning";
    }
    const Json service = entry["Service"];
    const std::string_view own = service["Address"].text();
    const std::string_view host = own.empty() ? entry["Node"]["Address"].text() : own;
    add(answer, make_target(host, service["Port"].integer().value_or(0)),
        service["Weights"][warning ? "Warning" : "Passing"]);
}

void add_eureka_instance(Answer& answer, Json instance) {
    const std::string_view status = instance["status"].text();
    if (!status.empty() && status != "UP") return;
    if (status.empty() || !instance["port"]["@enabled"].flag_or(true)) {
        ++answer.skipped;
        return;
    }
    const std::int64_t port = instance["port"]["$"].integer().value_or(0);
    // The address comes first: in containers, `hostName` is often known to no resolver.
    auto target = make_target(instance["ipAddr"].text(), port);
    if (!target) target = make_target(instance["hostName"].text(), port);
    add(answer, std::move(target), instance["metadata"]["weight"]);
}

}  // namespace

Answer read_consul_reply(std::string_view body) {
    const JsonDocument document(body);
    if (!document.root().is_list()) throw BadReply("the reply is not a list of instances");
    Answer answer;
    for (const Json entry : document.root().items()) add_consul_entry(answer, entry);
    return answer;
}

std::uint64_t next_consul_index(std::uint64_t sent, std::string_view field) {
    // A query with index 0 returns at once, so that is never taken from the server.
    const auto index = std::max<std::uint64_t>(net::integer<std::uint64_t>(field).value_or(0), 1);
    return index < sent ? 0 : index;
}

Answer read_eureka_reply(std::string_view body) {
    const JsonDocument document(body);
    const Json instances = document.root()["application"]["instance"];
    if (!instances.is_list() && !instances.is_object()) throw BadReply("the reply is not an application");
    Answer answer;
    if (instances.is_object()) add_eureka_instance(answer, instances);
    for (const Json instance : instances.items()) add_eureka_instance(answer, instance);
    return answer;
}

}  // namespace stopbank::discovery
