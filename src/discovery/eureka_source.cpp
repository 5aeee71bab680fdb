#include "discovery/pacing.hpp"
#include "discovery/registry_client.hpp"
#include "discovery/registry_replies.hpp"

namespace stopbank::discovery {
namespace {

class EurekaPoll final : public Source {
public:
    EurekaPoll(const config::EurekaSource& settings, const SourceContext& context)
        : app_(settings.app),
          context_(context),
          client_(context, "Eureka", settings.url, settings.ca_file,
                  [this](std::string error) { fail(std::move(error)); }),
          polling_(context.refresh),
          timer_(context.reactor, [this] { ask(); }) {
        ask();
    }

private:
    void ask() {
        client_.get({.target = "/apps/" + percent_encode(app_),
                     .on_reply = [this](long status, const std::string& body) { take(status, body); }});
    }

    void take(long status, const std::string& body) {
        if (status == 200) {
            context_.sink.answer(read_eureka_reply(body));
        } else if (status == 404) {
            context_.sink.answer({.why_empty = "Eureka has no instance of " + app_ +
                                               ", or `url` does not end just before /apps"});
        } else {
            throw RegistryClient::unexpected(status,
                                             "it is still starting, or wants a user and password in `url`");
        }
        timer_.after(polling_.after_answer(std::nullopt, context_.reactor.random()));
    }

    void fail(std::string error) {
        context_.sink.fail(std::move(error));
        timer_.after(polling_.after_failure(context_.reactor.random()));
    }

    std::string app_;
    SourceContext context_;
    RegistryClient client_;
    Polling polling_;
    Timer timer_;
};

}  // namespace

std::unique_ptr<Source> open_source(const config::EurekaSource& settings, const SourceContext& context) {
    return std::make_unique<EurekaPoll>(settings, context);
}

}  // namespace stopbank::discovery
