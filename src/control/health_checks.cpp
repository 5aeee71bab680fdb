#include "control/health_checks.hpp"

#include <algorithm>
#include <random>

#include <fmt/core.h>

#include "gateway/grpc.hpp"
#include "gateway/origins.hpp"

namespace stopbank::control {
namespace {

// First checks follow each other at this pace, so that a large list does not open its connections at once.
constexpr Duration first_check_spacing = std::chrono::microseconds(200);
// Either way, so that neither endpoints nor replicas fall into step.
constexpr double jitter = 0.2;

// Each message of grpc.health.v1 has one field. The service's name is short enough for its length to fit a
// byte.
constexpr std::string_view grpc_serving("\0\0\0\0\2\x08\1", 7);

std::string grpc_question(const std::string& service) {
    const auto size = static_cast<unsigned char>(service.size());
    return std::string{0, 0, 0, 0, static_cast<char>(size + 2), '\x0a', static_cast<char>(size)} + service;
}

}  // namespace

class HealthChecks::Watch final : private http::Stream::Listener {
public:
    Watch(HealthChecks& checks, EndpointSpec endpoint, Duration delay)
        : checks_(checks),
          endpoint_(std::move(endpoint)),

          timer_(checks.loop_, [this] { stream_ == nullptr ? start() : on_timeout(); }) {
        timer_.set(checks.loop_.now() + delay);
    }
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() {
        if (stream_ != nullptr) stream_->reset();
    }

    [[nodiscard]] bool is_of(const EndpointSpec& other) const {
        return other.host == endpoint_.host && other.transport == endpoint_.transport;
    }
    [[nodiscard]] std::optional<bool> healthy() const { return healthy_; }

private:
    void start() {
        status_ = 0;
        lost_before_ = checks_.loop_.lag().lost();
        sent_ = false;
        body_.clear();
        origin_ = gateway::new_origin(checks_.client_, endpoint_, *checks_.transport_);
        stream_ = &origin_->open(*this, http::Reuse::none, Duration::zero());
        timer_.set(checks_.loop_.now() + checks_.settings_.timeout);
    }

    void on_writable() override {
        if (std::exchange(sent_, true)) return;
        const config::HealthCheck& settings = checks_.settings_;
        http::Head head{.method = "GET", .target = settings.path, .authority = settings.host};
        if (head.authority.empty()) head.authority = gateway::own_authority(endpoint_);
        head.fields.add("User-Agent", "stopbank-health-check");
        grpc_ = settings.grpc.has_value();
        if (grpc_) {
            head.method = "POST";
            head.target = "/grpc.health.v1.Health/Check";
            head.has_body = head.accepts_trailers = true;
            head.fields.add(http::Token::content_type, gateway::grpc::content_type);
        }
        stream_->send_head(head);
        if (grpc_) stream_->send_body(grpc_question(*settings.grpc));
        stream_->send_end({});
    }

    void on_head(http::Head& head) override { status_ = head.status; }
    void on_body(std::string_view bytes) override {
        body_ += bytes.substr(0, grpc_serving.size() + 1 - body_.size());
    }
    void on_end(const http::Fields& trailers) override {
        if (status_ < 200 || status_ >= 400) return judge(fmt::format("it answered {}", status_));
        const bool serving = body_ == grpc_serving && trailers.find(http::Token::grpc_status) == "0";
        judge(!grpc_ || serving ? "" : "it does not say SERVING");
    }
    void on_fault(const http::Fault& fault) override { judge(fault.text); }

    void on_broken(http::Breakage breakage) override {
        if (breakage == http::Breakage::shortage) return rest();
        judge(breakage == http::Breakage::unreachable ? origin_->last_failure() : "it closed the connection");
    }

    void on_timeout() {
        stream_->reset();
        // The check says nothing if this process was stopped or busy for much of it.
        if (checks_.loop_.lag().lost() - lost_before_ > checks_.settings_.timeout / 2) return rest();
        judge("it did not answer in time");
    }

    void judge(std::string_view failure) {
        rest();
        const bool passed = failure.empty();
        const bool first = !healthy_;
        dissent_ = passed == healthy_ ? 0 : dissent_ + 1;
        if (!first && dissent_ < (passed ? checks_.settings_.rise : checks_.settings_.fall)) return;
        healthy_ = passed;
        dissent_ = 0;
        checks_.on_verdict_(endpoint_.address, failure, first);
    }

    void rest() {
        stream_ = nullptr;
        const double seconds =
            to_seconds(checks_.settings_.every) * checks_.random_.between(1 - jitter, 1 + jitter);
        timer_.set(checks_.loop_.now() + from_seconds(seconds));
    }

    HealthChecks& checks_;
    EndpointSpec endpoint_;
    std::shared_ptr<http::Origin> origin_;
    net::Timer timer_;
    http::Stream* stream_ = nullptr;
    Duration lost_before_{};
    bool sent_ = false;
    bool grpc_ = false;
    unsigned status_ = 0;
    std::string body_;  // its first bytes
    std::optional<bool> healthy_;
    std::uint32_t dissent_ = 0;  // results in a row that contradict the verdict
};

HealthChecks::HealthChecks(net::Loop& loop, http::Client& client, OnVerdict on_verdict)
    : loop_(loop), client_(client), on_verdict_(std::move(on_verdict)), random_(std::random_device()()) {}

HealthChecks::~HealthChecks() = default;

void HealthChecks::set_endpoints(const std::vector<EndpointSpec>& endpoints) {
    auto earlier = std::exchange(watches_, {});
    Duration delay{};
    for (const EndpointSpec& endpoint : endpoints) {
        if (auto kept = earlier.extract(endpoint.address); kept && kept.mapped()->is_of(endpoint)) {
            watches_.insert(std::move(kept));
        } else {
            watches_.try_emplace(endpoint.address, std::make_unique<Watch>(*this, endpoint, delay));
            delay += first_check_spacing;
        }
    }
}

bool HealthChecks::conclusive() const {
    const auto any = [this](std::optional<bool> verdict) {
        return std::ranges::any_of(watches_,
                                   [&](const auto& entry) { return entry.second->healthy() == verdict; });
    };
    return any(true) || !any(std::nullopt);
}

}  // namespace stopbank::control
