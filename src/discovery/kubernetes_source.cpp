// Follows a Kubernetes service: lists its EndpointSlices, then watches them.
//
// - Nothing is reported from a list until its last page is in.
// - A watch that ends cleanly resumes where it was. After anything else the slices are listed anew.
// - The token is read for every request, since the kubelet replaces it on disk.

#include <cstdlib>
#include <fstream>

#include <fmt/core.h>

#include "discovery/pacing.hpp"
#include "discovery/registry_client.hpp"
#include "discovery/slices.hpp"
#include "net/spelling.hpp"

namespace stopbank::discovery {
namespace {

constexpr std::string_view service_account = "/var/run/secrets/kubernetes.io/serviceaccount/";

// Of up to 1,000 endpoints each, so that a page stays well inside the limit on a reply.
constexpr int slices_per_page = 50;
constexpr std::size_t max_pages = max_targets / slices_per_page;

// Resuming costs one small request, and an API server that hangs is noticed only when a watch overruns.
constexpr std::uint32_t shortest_watch_seconds = 30;

constexpr long status_gone = 410;
constexpr const char* kubernetes_access =
    "`token_file` must hold a token that allows `list` and `watch` on `endpointslices`";

std::string environment(const char* name) {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
}

std::string first_word(const std::string& path) {
    constexpr int max_bytes = 64 << 10;  // a token is one or two KiB
    std::ifstream file(path);
    std::string word;
    file.width(max_bytes);
    if (!(file >> word)) throw BadReply(path + " is empty or cannot be read");
    return word;
}

// The pod's own credentials go only to the pod's own cluster, never to a written `url`.
config::KubernetesSource with_pod_defaults(config::KubernetesSource settings) {
    const std::string host = environment("KUBERNETES_SERVICE_HOST");
    if (!settings.url.empty() || host.empty()) return settings;
    const std::string port = environment("KUBERNETES_SERVICE_PORT");
    settings.url = "https://" + net::bracketed(host) + (port.empty() ? "" : ":" + port);
    if (settings.token_file.empty()) settings.token_file = std::string(service_account) + "token";
    if (settings.ca_file.empty()) settings.ca_file = std::string(service_account) + "ca.crt";
    return settings;
}

class KubernetesWatch final : public Source {
public:
    KubernetesWatch(const config::KubernetesSource& settings, const SourceContext& context)
        : settings_(with_pod_defaults(settings)),
          context_(context),
          client_(context, "Kubernetes", settings_.url, settings_.ca_file,
                  [this](std::string error) { fail(std::move(error)); }),
          slices_(settings.port),
          timer_(context.reactor, [this] { resume(); }) {
        resume();
    }

private:
    void resume() {
        try {
            if (settings_.url.empty()) throw BadReply("this is not a pod, so `url` must be set");
            if (listed_) {
                watch();
                return;
            }
            slices_ = Slices(settings_.port);
            list("", 1);
        } catch (const BadReply& problem) {
            fail(std::string("Kubernetes: ") + problem.what());
        }
    }

    [[nodiscard]] RegistryClient::Request request(const std::string& query) const {
        const std::string space = settings_.namespace_name.empty()
                                      ? first_word(std::string(service_account) + "namespace")
                                      : settings_.namespace_name;
        return {.target =
                    fmt::format("/apis/discovery.k8s.io/v1/namespaces/{}/endpointslices?labelSelector={}&{}",
                                percent_encode(space),
                                percent_encode("kubernetes.io/service-name=" + settings_.service), query),
                .token = settings_.token_file.empty() ? "" : first_word(settings_.token_file)};
    }

    void list(const std::string& token, std::size_t page) {
        if (page > max_pages) throw BadReply("the list does not end");
        auto next = request(fmt::format("limit={}{}{}", slices_per_page,
                                        token.empty() ? "" : "&continue=", percent_encode(token)));
        next.on_reply = [this, page](long status, const std::string& body) {
            if (status != 200) throw RegistryClient::unexpected(status, kubernetes_access);
            if (const std::string more = slices_.add_page(body); !more.empty()) {
                list(more, page + 1);
                return;
            }
            listed_ = true;
            report();
            watch();
        };
        client_.get(std::move(next));
    }

    void watch() {
        const std::chrono::seconds length(shortest_watch_seconds +
                                          context_.reactor.random().below(shortest_watch_seconds));
        auto next =
            request(fmt::format("watch=1&allowWatchBookmarks=true&resourceVersion={}&timeoutSeconds={}",
                                percent_encode(slices_.version()), length.count()));
        next.hold = length;
        next.on_body = [this](std::string& stream) {
            take_events(stream);
            if (!listed_) end_watch();
        };
        next.on_reply = [this](long status, std::string& stream) {
            if (status == status_gone) {
                listed_ = false;
            } else if (status == 200) {
                take_events(stream += '\n');
            } else {
                throw RegistryClient::unexpected(status, kubernetes_access);
            }
            end_watch();
        };
        watching_since_ = Reactor::now();
        client_.get(std::move(next));
    }

    void take_events(std::string& stream) {
        const Slices::Progress progress = slices_.add_events(stream);
        if (progress == Slices::Progress::changed) report();
        if (progress == Slices::Progress::expired) listed_ = false;
    }

    void end_watch() {
        client_.abandon();
        forgive_if_watch_lasted();
        const TimePoint now = Reactor::now();
        // Every replica's version expires at the same moment, and a list is dear.
        timer_.at(listed_ ? pacer_.reserve(now) : now + backoff_.next(context_.reactor.random()));
    }

    // A list that works does not end the backoff, or a refused watch would mean a list every moment.
    void forgive_if_watch_lasted() {
        if (watching_since_ && Reactor::now() - *watching_since_ > Backoff::longest) backoff_.reset();
        watching_since_.reset();
    }

    // A missing port is no reason to stop watching: an event may bring it.
    void report() {
        try {
            Answer answer = slices_.answer();
            answer.standing = true;
            context_.sink.answer(std::move(answer));
        } catch (const BadReply& problem) {
            context_.sink.fail(std::string("Kubernetes: ") + problem.what());
        }
    }

    void fail(std::string error) {
        context_.sink.fail(std::move(error));
        listed_ = false;
        end_watch();
    }

    config::KubernetesSource settings_;
    SourceContext context_;
    RegistryClient client_;
    Slices slices_;
    bool listed_ = false;  // `slices_` is whole, and its version can be watched from
    std::optional<TimePoint> watching_since_;
    Pacer pacer_;
    Backoff backoff_;
    Timer timer_;
};

}  // namespace

std::unique_ptr<Source> open_source(const config::KubernetesSource& settings, const SourceContext& context) {
    return std::make_unique<KubernetesWatch>(settings, context);
}

}  // namespace stopbank::discovery
