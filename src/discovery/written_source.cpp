// Endpoints written in the configuration. They answer once; the feed keeps the names among them resolved.

#include "discovery/source.hpp"
#include "net/spelling.hpp"

namespace stopbank::discovery {
namespace {

std::string authority(const config::StaticEndpoint& endpoint) {
    std::string text = endpoint.address.text();
    if (endpoint.address.port == (endpoint.https ? 443 : 80)) text.resize(text.rfind(':'));
    return text;
}

}  // namespace

Answer written_answer(const config::StaticSource& settings) {
    Answer answer{.standing = true};
    for (const auto& endpoint : settings.endpoints) {
        const auto numeric = endpoint.address.is_unix() ? endpoint.address.host
                                                        : net::canonical_address(endpoint.address.host);
        answer.targets.push_back({.host = numeric.value_or(endpoint.address.host),
                                  .named = !numeric,
                                  .port = endpoint.address.port,
                                  .weight = endpoint.weight,
                                  .authority = endpoint.url ? authority(endpoint) : ""});
    }
    return answer;
}

std::unique_ptr<Source> open_source(const config::StaticSource& settings, const SourceContext& context) {
    context.sink.answer(written_answer(settings));
    return std::make_unique<Source>();
}

std::unique_ptr<Source> open_source(const config::DnsSource& settings, const SourceContext& context) {
    return open_source(config::StaticSource{{{.address = settings.name}}}, context);
}

}  // namespace stopbank::discovery
