#include "forecast/warnings.hpp"

#include <algorithm>
#include <limits>
#include <map>
#include <ranges>

#include <fmt/core.h>

#include "config/text.hpp"
#include "forecast/words.hpp"
#include "plan/capacity.hpp"

namespace stopbank::forecast {
namespace {

using Key = Outline::Key;

constexpr double unlimited = std::numeric_limits<double>::infinity();
// The file does not say how fast a service is, so it gets the benefit of the doubt.
constexpr Duration quickest_reply = std::chrono::milliseconds(1);

Duration time_given(const RouteSettings& route) {
    return plan::time_left(route.deadline, route.reserve);
}

// What the limits let through in a second. One for each tenant or address bounds no total.
double ceiling(const std::vector<RateLimitSettings>& limits) {
    double least = unlimited;
    for (const RateLimitSettings& limit : limits) {
        if (limit.per == RateLimitSettings::Per::route)
            least = std::min(least, limit.count / to_seconds(limit.period));
    }
    return least;
}

class Review {
public:
    Review(const config::Config& config, const Outline& outline) {
        for (const BudgetSettings& budget : config.budgets) budgets_[budget.name] = &budget;
        const std::vector<Key> upstream_keys = outline.top()["upstreams"].entries();
        for (const config::Upstream& upstream : config.upstreams) {
            const Key& key = upstream_keys.at(services_.size());
            services_[upstream.policy.name] = {&upstream.policy, key};
        }
        const std::vector<Key> route_keys = outline.top()["routes"].items();
        for (const auto [route, key] : std::views::zip(config.routes, route_keys)) review_route(route, key);
        for (const auto& [name, service] : services_) {
            if (service.longest_wait > Duration::zero()) review_queue(service);
        }
    }

    [[nodiscard]] const auto& found() const { return found_; }

private:
    struct Service {
        const UpstreamSettings* settings = nullptr;
        Key key;
        Duration longest_wait{};  // that any of its routes allows
        double route_rates = 0;   // the sum of their ceilings
    };

    // What several routes inherit, or share by an alias, is reported for the first of them.
    template <class... Values>
    void warn(const Key& key, fmt::format_string<Values...> form, Values&&... values) {
        found_.emplace(key.at, key.path + ": " + fmt::format(form, std::forward<Values>(values)...));
    }

    [[nodiscard]] double budgeted_rate(const std::vector<std::string>& names) const {
        double least = unlimited;
        for (const std::string& name : names)
            least = std::min(least, ceiling(budgets_.at(name)->rate_limits));
        return least;
    }

    void note_use(Service& service, const RouteSettings& route) const {
        service.longest_wait = std::max(service.longest_wait, time_given(route));
        // A route's limit that refuses acts before the queue, and says nothing of how fast that drains.
        std::vector<RateLimitSettings> waited_for = route.rate_limits;
        std::erase_if(waited_for, [](const RateLimitSettings& limit) { return !limit.wait; });
        service.route_rates += std::min(ceiling(waited_for), budgeted_rate(route.budgets));
    }

    void review_route(const config::Route& whole, const Key& key) {
        const RouteSettings& route = whole.policy;
        Service& service = services_.at(route.upstream);
        note_use(service, route);
        for (const config::FlagRule& rule : whole.when_flag) {
            if (!rule.upstream.empty()) note_use(services_.at(rule.upstream), route);
        }
        const auto inherited = [&](std::string_view section, std::string_view name) {
            return (key[section][name] ? key : service.key)[section][name];
        };
        const auto must_fit = [&](const Key& setting, std::optional<Duration> time, std::string_view loss) {
            if (time <= time_given(route)) return;
            warn(setting,
                 "{} is more than the {} that route \"{}\" gives its upstream, so {}; shorten it, or "
                 "raise the deadline",
                 time_text(*time), time_text(time_given(route)), config::printable(route.name), loss);
        };
        must_fit(key["attempt_timeout"], route.attempt_timeout, "it never ends an attempt");
        if (route.hedge) must_fit(inherited("hedge", "after"), route.hedge->after, "no hedge is ever sent");
        if (const auto* breaker = std::get_if<ThresholdBreaker>(&route.breaker)) {
            must_fit(inherited("breaker", "slow_call"), breaker->slow_call, "no call ever counts as slow");
        }
        review_backoffs(route, (key["retry"] ? key : service.key)["retry"]);
        const auto& most = service.settings->max_concurrency;
        if (most && route.max_concurrency > most) {
            warn(key["concurrency"]["max"],
                 "{} is more than the {} of its upstream, so this route can take every slot; lower it",
                 *route.max_concurrency, *most);
        }
    }

    void review_backoffs(const RouteSettings& route, const Key& key) {
        const RetrySettings& retry = route.retry;
        const RetrySettings usual;
        if (retry.attempts <= usual.attempts && retry.base <= usual.base) return;
        std::uint32_t fitting = retry.attempts;
        while (plan::mean_backoffs(retry, fitting - 1) >= time_given(route)) --fitting;
        if (fitting == retry.attempts) return;
        warn(key,
             "the backoffs between {} attempts average {} in all, and cannot fit the {} that route \"{}\" "
             "gives "
             "its upstream; write attempts: {}, shorten base, or raise the deadline",
             retry.attempts, time_text(plan::mean_backoffs(retry, retry.attempts - 1)),
             time_text(time_given(route)), config::printable(route.name), fitting);
    }

    void review_queue(const Service& service) {
        const QueueSettings& queue = service.settings->queue;
        const Key key = service.key["queue"];
        if (queue.max_wait > service.longest_wait) {
            warn(key["max_wait"],
                 "{} is more than the {} that any deadline lets a request wait, so it never applies; shorten "
                 "it, or remove it",
                 time_text(*queue.max_wait), time_text(service.longest_wait));
        }
        if (queue.max_requests == QueueSettings{}.max_requests) return;

        const Duration wait = std::min(service.longest_wait, queue.max_wait.value_or(longest_duration));
        const auto too_long = [&](double rate, const std::string& why) {
            if (rate == unlimited) return;
            const double safe = plan::safe_backlog(rate, wait);
            // One waiter more is not hopeless: the next slot or token may be nearly due.
            if (queue.max_requests <= safe + 1) return;
            warn(key["max_requests"],
                 "{} requests take {} to drain {}, but none may wait more than {}, so the rest are refused "
                 "anyway; write at most {:.0f}, or allow a longer wait",
                 queue.max_requests, time_text(queue.max_requests / rate), why, time_text(wait),
                 std::max(safe, 1.0));
        };
        const double rate = std::min(budgeted_rate(service.settings->budgets), service.route_rates);
        too_long(rate, fmt::format("at the rate limit of {:.4g}/s", rate));
        if (const auto slots = service.settings->max_concurrency) {
            too_long(*slots / to_seconds(quickest_reply),
                     fmt::format("through {} slots even at {} a reply", *slots, time_text(quickest_reply)));
        }
    }

    std::map<std::string, const BudgetSettings*> budgets_;
    std::map<std::string, Service> services_;
    std::map<config::Position, std::string> found_;
};

}  // namespace

std::vector<std::string> warnings(const std::string& file, const config::Config& config,
                                  const Outline& outline) {
    const Review review(config, outline);
    std::vector<std::string> lines;
    for (const auto& [at, message] : review.found()) {
        lines.push_back(fmt::format("{}:{}:{}: warning: {}", file, at.line, at.column, message));
    }
    return lines;
}

}  // namespace stopbank::forecast
