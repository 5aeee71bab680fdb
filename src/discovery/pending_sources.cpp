#include "discovery/source.hpp"

namespace stopbank::discovery {
namespace {

std::unique_ptr<Source> unsupported(const SourceContext& context) {
    context.sink.fail("this kind of discovery is not supported yet");
    return nullptr;
}

}  // namespace

std::unique_ptr<Source> open_source(const config::SrvSource&, const SourceContext& context) {
    return unsupported(context);
}
std::unique_ptr<Source> open_source(const config::ConsulSource&, const SourceContext& context) {
    return unsupported(context);
}
std::unique_ptr<Source> open_source(const config::EurekaSource&, const SourceContext& context) {
    return unsupported(context);
}
std::unique_ptr<Source> open_source(const config::KubernetesSource&, const SourceContext& context) {
    return unsupported(context);
}

}  // namespace stopbank::discovery
