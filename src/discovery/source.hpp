#pragma once

// The interface behind which every kind of source stands. All of it runs on the directory's thread.

#include <memory>
#include <optional>
#include <string>

#include "config/config.hpp"
#include "discovery/target.hpp"

namespace stopbank::discovery {

class Reactor;
class Resolver;

// Where a source reports each lookup.
class Sink {
public:
    virtual ~Sink() = default;
    virtual void answer(Answer answer) = 0;
    // `error` is shown to operators: it holds no token, password or text from a reply.
    virtual void fail(std::string error) = 0;
};

// All of it outlives the source.
struct SourceContext {
    Reactor& reactor;
    Resolver& resolver;
    Sink& sink;
    std::optional<Duration> refresh;
};

// Asks, and asks again after a failure, from when it is made until it is destroyed.
class Source {
public:
    Source() = default;
    virtual ~Source() = default;
    Source(const Source&) = delete;
    Source& operator=(const Source&) = delete;
};

std::unique_ptr<Source> open_source(const config::StaticSource& settings, const SourceContext& context);
std::unique_ptr<Source> open_source(const config::DnsSource& settings, const SourceContext& context);
std::unique_ptr<Source> open_source(const config::SrvSource& settings, const SourceContext& context);
std::unique_ptr<Source> open_source(const config::ConsulSource& settings, const SourceContext& context);
std::unique_ptr<Source> open_source(const config::EurekaSource& settings, const SourceContext& context);
std::unique_ptr<Source> open_source(const config::KubernetesSource& settings, const SourceContext& context);

// The one answer that a written list ever gives.
[[nodiscard]] Answer written_answer(const config::StaticSource& settings);

}  // namespace stopbank::discovery
