#include "discovery/pacing.hpp"
#include "discovery/resolver.hpp"
#include "discovery/source.hpp"
#include "discovery/srv_reply.hpp"

namespace stopbank::discovery {
namespace {

class SrvPoll final : public Source {
public:
    SrvPoll(std::string name, const SourceContext& context)
        : name_(std::move(name)),
          context_(context),
          polling_(context.refresh),
          timer_(context.reactor, [this] { ask(); }) {
        ask();
    }

private:
    void ask() {
        context_.resolver.find_services(name_, [this](auto packet, const std::string& error) {
            try {
                if (!error.empty()) throw BadReply(error);
                take(packet.empty() ? SrvReply{} : read_srv_reply(packet));
            } catch (const BadReply& problem) {
                context_.sink.fail(name_ + ": " + problem.what());
                timer_.after(polling_.after_failure(context_.reactor.random()));
            }
        });
    }

    void take(SrvReply reply) {
        Random& random = context_.reactor.random();
        const bool empty = reply.answer.targets.empty();
        if (empty) reply.answer.why_empty = name_ + ": DNS has no usable SRV record";
        context_.sink.answer(std::move(reply.answer));
        timer_.after(empty ? polling_.after_failure(random) : polling_.after_answer(reply.ttl, random));
    }

    std::string name_;
    SourceContext context_;
    Polling polling_;
    Timer timer_;
};

}  // namespace

std::unique_ptr<Source> open_source(const config::SrvSource& settings, const SourceContext& context) {
    return std::make_unique<SrvPoll>(settings.name, context);
}

}  // namespace stopbank::discovery
