#pragma once

// Drives calls against a Policy on a fake clock, as a gateway would.

#include <array>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "stopbank/call.hpp"

namespace stopbank::test {

using namespace std::chrono_literals;

class Rig;

struct Ask {
    std::size_t route = 0;
    std::string tenant = "anyone";
    std::string address = "192.0.2.1";
    std::optional<Duration> timeout;
    bool safe = true;
    bool has_idempotency_key = false;
    bool already_retried = false;
    std::uint64_t bytes = 0;
    bool background = false;
};

// How a modelled endpoint treats one attempt. By default it answers 200 at once.
struct Act {
    Duration after{};
    Reply reply;
    std::optional<Failure> failure;
};
inline const Act hang{.after = longest_duration};
inline const Act refuse_connection{.failure = Failure::connect};
inline Act answer(unsigned status, Duration after = {}) {
    return {.after = after, .reply = {.status = status}};
}

struct Sent {
    std::string address;
    TimePoint at;
    Dispatch dispatch;
};

class Caller final : public Call::Owner {
public:
    Caller(Rig& rig, Ask asked);
    void on_call_ready() override;
    void hang_up();

    // The status that was relayed, the name of the refusal, or "" until the call ends.
    std::string outcome;
    Ask ask;
    Call call;
    std::vector<Sent> sent;
    TimePoint began;
    TimePoint ended;
    Permit body;  // of a reply whose verdict follows

    [[nodiscard]] Duration took() const { return ended - began; }

private:
    friend class Rig;
    struct Pending {
        TimePoint at;
        Act act;
    };

    void send(Track track);
    void finish(std::string result);
    [[nodiscard]] TimePoint next_event() const;
    void fire();

    Rig& rig_;
    std::array<std::optional<Pending>, max_tracks> pending_;
    std::array<Reply, max_tracks> replies_{};
    unsigned kept_status_ = 0;
};

using Callers = std::vector<Caller*>;

class Rig {
public:
    // One upstream, "service", with no adaptive limit, and one route to it with a deadline of a second.
    Rig();
    ~Rig();

    UpstreamSettings& upstream() { return settings.upstreams[0]; }
    RouteSettings& route() { return settings.routes[0]; }
    RouteSettings& add_route(const std::string& name);
    void always(const Act& act);
    // The first attempt of each call meets `first`, and the others succeed.
    void at_first(const Act& first);
    // One endpoint does `act`, and the others answer after `latency`.
    void only(const std::string& address, const Act& act, Duration latency = {});

    // Builds the policy, with endpoints named "a", "b" and so on.
    void start(int endpoints = 1);
    void reload();

    Caller& call(Ask ask = {});
    // Calls, and runs until that call has ended.
    Caller& complete(Ask ask = {});
    // Makes calls at even intervals.
    Callers traffic(int count, Duration interval, const Ask& ask = {});
    void run_for(Duration duration);
    [[nodiscard]] Lane& lane() { return lane_; }

    [[nodiscard]] UpstreamStatus status(std::size_t index = 0) const {
        return policy->upstream(index)->status(now);
    }
    [[nodiscard]] EndpointStatus endpoint(std::size_t index) const { return status().endpoints[index]; }
    [[nodiscard]] BreakerState breaker() const { return policy->route(0).status(now).breaker; }

    PolicySettings settings;
    std::function<Act(const Caller&, const std::string& address)> service = [](auto&&...) { return Act{}; };
    TimePoint now{1h};
    std::shared_ptr<Policy> policy;

private:
    friend class Caller;
    struct Lingerer {
        Permit permit;
        std::optional<Caller::Pending> pending;

        [[nodiscard]] TimePoint next_event() const;
    };

    bool step(TimePoint until);

    std::vector<std::shared_ptr<Policy>> old_policies_;
    Lane lane_{1, [] {}};
    std::deque<Caller> callers_;
    std::list<Caller*> active_;
    std::list<Lingerer> lingerers_;
};

int count(const Callers& callers, const std::string& outcome);
int sent_to(const Callers& callers, const std::string& address);
int attempts(const Callers& callers);
Duration slowest(const Callers& callers, const std::string& outcome = "200");

}  // namespace stopbank::test
