// Follows a Consul service with blocking queries. After a failure the next query does not block, so that
// recovery shows at once.

#include <fmt/core.h>

#include "discovery/pacing.hpp"
#include "discovery/registry_client.hpp"
#include "discovery/registry_replies.hpp"

namespace stopbank::discovery {
namespace {

// Each query that runs out sends the whole list again; a longer one would hide a hung agent for longer.
constexpr std::chrono::seconds wait(30);
constexpr Duration longest_hold = Duration(wait) * 17 / 16;  // with Consul's jitter

constexpr const char* consul_access = "the token needs `service:read` and `node:read`";

class ConsulWatch final : public Source {
public:
    ConsulWatch(const config::ConsulSource& settings, const SourceContext& context)
        : settings_(settings),
          context_(context),
          client_(context, "Consul", settings.url, settings.ca_file,
                  [this](std::string error) { fail(std::move(error)); }),
          timer_(context.reactor, [this] { ask(); }) {
        ask();
    }

private:
    void ask() {
        // Without `passing`, which would also drop the instances that have a weight for `warning`.
        std::string target = fmt::format("/v1/health/service/{}?index={}&wait={}s",
                                         percent_encode(settings_.service), index_, wait.count());
        if (!settings_.tag.empty()) target += "&tag=" + percent_encode(settings_.tag);
        if (!settings_.datacenter.empty()) target += "&dc=" + percent_encode(settings_.datacenter);
        client_.get({.target = std::move(target),
                     .token = settings_.token,
                     .token_prefix = "X-Consul-Token: ",
                     .hold = index_ == 0 ? Duration() : longest_hold,
                     .on_reply = [this](long status, const std::string& body) { take(status, body); }});
    }

    void take(long status, const std::string& body) {
        if (status != 200) throw RegistryClient::unexpected(status, consul_access);
        Answer answer = read_consul_reply(body);
        if (answer.targets.empty() && client_.field("X-Consul-Results-Filtered-By-ACLs") == "true") {
            throw BadReply(std::string("access rules hide the instances: ") + consul_access);
        }
        answer.standing = true;
        context_.sink.answer(std::move(answer));
        index_ = next_consul_index(index_, client_.field("X-Consul-Index"));
        backoff_.reset();
        timer_.at(pacer_.reserve(Reactor::now()));
    }

    void fail(std::string error) {
        context_.sink.fail(std::move(error));
        index_ = 0;
        timer_.after(backoff_.next(context_.reactor.random()));
    }

    config::ConsulSource settings_;
    SourceContext context_;
    RegistryClient client_;
    std::uint64_t index_ = 0;
    Pacer pacer_;
    Backoff backoff_;
    Timer timer_;
};

}  // namespace

std::unique_ptr<Source> open_source(const config::ConsulSource& settings, const SourceContext& context) {
    return std::make_unique<ConsulWatch>(settings, context);
}

}  // namespace stopbank::discovery
