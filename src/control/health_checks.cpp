#include "control/health_checks.hpp"

#include <algorithm>
#include <random>

#include <fmt/core.h>

namespace stopbank::control {
namespace {

// First checks follow each other at this pace, so that a large list does not open its connections at once.
constexpr Duration first_check_spacing = std::chrono::microseconds(200);
// Either way, so that neither endpoints nor replicas fall into step.
constexpr double jitter = 0.2;

}  // namespace

class HealthChecks::Watch final : private http::Stream::Listener {
public:
    Watch(HealthChecks& checks, EndpointSpec endpoint, Duration delay)
        : checks_(checks),
          endpoint_(std::move(endpoint)),
          origin_(std::make_shared<http::Origin>(
              checks.client_, net::Address::parse(endpoint_.address).value_or(net::Address()))),
          timer_(checks.loop_, [this] { stream_ == nullptr ? start() : on_timeout(); }) {
        timer_.set(checks.loop_.now() + delay);
    }
    Watch(const Watch&) = delete;
    Watch& operator=(const Watch&) = delete;
    ~Watch() {
        if (stream_ != nullptr) stream_->reset();
    }

    [[nodiscard]] std::optional<bool> healthy() const { return healthy_; }

private:
    void start() {
        status_ = 0;
        sent_ = false;
        stream_ = &origin_->open(*this, http::Reuse::none, Duration::zero());
        timer_.set(checks_.loop_.now() + checks_.settings_.timeout);
    }

    void on_writable() override {
        if (std::exchange(sent_, true)) return;
        const config::HealthCheck& settings = checks_.settings_;
        http::Head head{.method = "GET", .target = settings.path, .authority = settings.host};
        if (head.authority.empty())
            head.authority = endpoint_.host.empty() ? endpoint_.address : endpoint_.host;
        head.fields.add("User-Agent", "stopbank-health-check");
        stream_->send_head(head);
        stream_->send_end({});
    }

    void on_head(http::Head& head) override { status_ = head.status; }
    void on_body(std::string_view /*bytes*/) override {}
    void on_end(const http::Fields& /*trailers*/) override {
        judge(status_ >= 200 && status_ < 400 ? "" : fmt::format("it answered {}", status_));
    }
    void on_fault(const http::Fault& fault) override { judge(fault.text); }

    void on_broken(http::Breakage breakage) override {
        if (breakage == http::Breakage::shortage) return rest();
        judge(breakage == http::Breakage::unreachable ? "it cannot be reached" : "it closed the connection");
    }

    void on_timeout() {
        stream_->reset();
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
    bool sent_ = false;
    unsigned status_ = 0;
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
        if (auto kept = earlier.extract(endpoint.address)) {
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
