// Retries, the breaker and hedging. Each is a mapping laid over what is inherited, or a switch.

#include "config/scalars.hpp"
#include "config/sections.hpp"

namespace stopbank::config {
namespace {

constexpr parse::Whole error_status{400, 599};
constexpr parse::Whole attempts{1, 100};
// A breaker remembers each call of a counted window.
constexpr parse::Whole counted_window{1, 100'000};
constexpr parse::Percentage threshold{0.01, 100};

bool switched_on(std::string_view written) {
    if (const auto on = parse::switch_word(written)) return *on;
    throw BadValue("is neither on nor off; write one of the two, or a mapping of settings");
}

void add_trigger(std::string_view written, Triggers& triggers) {
    if (is_number(trim(written))) {
        triggers.statuses.set(error_status(written));
        return;
    }
    switch (parse::index_of(written, {"connect", "reset", "timeout", "5xx"})) {
        case 0: triggers.connect = true; break;
        case 1: triggers.reset = true; break;
        case 2: triggers.timeout = true; break;
        default: triggers.statuses |= server_errors();
    }
}

void read_triggers(const Mapping& owner, Triggers& triggers) {
    const auto list = owner.get("on");
    if (!list) return;
    triggers = {.connect = false, .reset = false, .timeout = false};
    for (const Value& item : list->items()) {
        item.as([&](std::string_view text) {
            add_trigger(text, triggers);
            return true;
        });
    }
}

std::optional<double> jitter(std::string_view written) {
    const std::string word = lower(trim(written));
    if (word == "full") return std::nullopt;
    if (word == "none" || parse::switch_word(word) == false) return 0.0;
    if (word.empty() || is_letter(word.front()))
        throw BadValue("is not a jitter; write full, none or as in 50%");
    return parse::Percentage{0, 100}(written);
}

void read_retry(const Mapping& mapping, RetrySettings& retry) {
    mapping.read("attempts", retry.attempts, attempts);
    mapping.read("base", retry.base, parse::duration);
    mapping.read("cap", retry.cap, parse::duration);
    mapping.read("jitter", retry.jitter, jitter);
    mapping.read("budget", retry.budget, parse::Percentage{0, 100.0 * attempts.most});
    mapping.read("min_per_second", retry.min_per_second, parse::Number{0, parse::count.most});
    read_triggers(mapping, retry.on);

    if (retry.base <= retry.cap) return;
    if (!mapping.has("cap")) {
        retry.cap = retry.base;
    } else if (!mapping.has("base")) {
        retry.base = retry.cap;
    } else {
        mapping.conflict({"cap", "base"}, "is shorter than base, the first wait; raise cap or lower base");
    }
}

std::variant<std::uint32_t, Duration> window(std::string_view written) {
    if (std::ranges::none_of(written, is_letter)) return counted_window(written);
    return parse::timeout(written);
}

void read_breaker(const Mapping& mapping, ThresholdBreaker& breaker,
                  std::optional<std::uint32_t>& min_calls) {
    mapping.read("window", breaker.window, window);
    mapping.read("min_calls", min_calls, parse::count);
    mapping.read("failure_rate", breaker.failure_rate, threshold);
    mapping.read("slow_call", breaker.slow_call, parse::timeout);
    mapping.read("slow_rate", breaker.slow_rate, threshold);
    mapping.read("open_for", breaker.open_for, parse::timeout);
    mapping.read("probes", breaker.probes, parse::count);
    read_triggers(mapping, breaker.on);

    breaker.min_calls = min_calls.value_or(ThresholdBreaker{}.min_calls);
    const auto* calls = std::get_if<std::uint32_t>(&breaker.window);
    if (calls != nullptr && breaker.min_calls > *calls) {
        breaker.min_calls = *calls;
        if (mapping.has("min_calls")) {
            mapping.conflict({"min_calls", "window"},
                             "is more than the window holds, so the breaker could never open; lower it, or "
                             "widen the window");
        }
    }
    if (mapping.has("slow_rate") && !breaker.slow_call) {
        mapping.conflict({"slow_rate", "slow_call"},
                         "has no effect alone; add slow_call, as in slow_call: 2s");
    }
}

// Whether the feature is on, if the value says so in a word.
std::optional<bool> read_switch(const Value& value) {
    return value.is_mapping() ? true : value.as(switched_on);
}

}  // namespace

void Resilience::overlay(const Mapping& owner) {
    if (const auto value = owner.get("retry")) {
        retries = read_switch(*value).value_or(retries);
        if (value->is_mapping()) read_retry(Mapping(*value), retry);
    }
    if (const auto value = owner.get("breaker")) {
        if (value->is_mapping()) {
            if (!std::holds_alternative<ThresholdBreaker>(breaker)) breaker = ThresholdBreaker{};
            read_breaker(Mapping(*value), std::get<ThresholdBreaker>(breaker), min_calls);
        } else if (read_switch(*value) == false) {
            breaker = NoBreaker{};
        } else if (std::holds_alternative<NoBreaker>(breaker)) {
            breaker = CautiousBreaker{};
        }
    }
    if (const auto value = owner.get("hedge")) {
        HedgeSettings settings = hedge.value_or(HedgeSettings{});
        if (value->is_mapping()) Mapping(*value).read("after", settings.after, parse::timeout);
        hedge = read_switch(*value) == true ? std::optional(settings) : std::nullopt;
    }
}

void Resilience::apply_to(RouteSettings& route) const {
    route.retry = retry;
    if (!retries) route.retry.attempts = 1;
    route.breaker = breaker;
    route.hedge = hedge;
}

StatusSet read_statuses(const Value& list) {
    StatusSet statuses;
    for (const Value& item : list.items()) {
        if (const auto status = item.as(error_status)) statuses.set(*status);
    }
    return statuses;
}

}  // namespace stopbank::config
