#pragma once

// Carries attempts from the gateways to the instances, and their ends back. An attempt belongs to its
// sender until it ends or is abandoned; an abandoned one keeps its permit for as long as that lingers.

#include <cstdint>
#include <deque>
#include <vector>

#include "plan/clock.hpp"
#include "plan/instance.hpp"
#include "plan/replica.hpp"
#include "stopbank/call.hpp"

namespace stopbank::plan {

class Network {
public:
    using Ticket = Instance::Ticket;

    class Sender {
    public:
        virtual void on_reply(Track track, unsigned status) = 0;
        virtual void on_failure(Track track, Failure failure) = 0;

    protected:
        ~Sender() = default;
    };

    struct Origin {
        Replica* replica = nullptr;
        Sender* sender = nullptr;
        Track track = 0;
    };

    struct Sent {
        Ticket ticket = 0;
        bool connected = false;
    };

    Network(Clock& clock, const Scenario& scenario, Random& random);

    // Gives each instance the health that the scenario has for it now.
    void follow_scenario();
    // The sender hears how it ended in a later event, never from within this call.
    Sent send(const Origin& origin, std::size_t service, std::size_t instance, double cost);
    void abandon(Ticket ticket, Permit permit);

    [[nodiscard]] std::uint64_t delivered() const { return delivered_; }

private:
    enum class End : std::uint8_t { done, rejected, closed };

    // Ends the attempt whose ticket is the event's tag.
    class Ending final : public Clock::Target {
    public:
        Ending(Network& network, End end) : network_(network), end_(end) {}
        void on_event(std::uint64_t tag) override { network_.finish(tag, end_); }

    private:
        Network& network_;
        End end_;
    };

    struct Attempt {
        Ticket ticket = 0;  // its index in the low half, and above that how often the place has been used
        const Instance* instance = nullptr;  // none while the place is free
        bool connected = false;
        Origin origin;
        Permit permit;
    };

    void finish(Ticket ticket, End end);
    Attempt& take_place();
    void free_place(Attempt& attempt);

    Clock& clock_;
    const Scenario& scenario_;
    Ending done_{*this, End::done};
    Ending rejected_{*this, End::rejected};
    Ending closed_{*this, End::closed};
    std::vector<std::deque<Instance>> services_;
    std::deque<Attempt> attempts_;
    std::vector<Attempt*> free_;
    std::uint64_t delivered_ = 0;
};

}  // namespace stopbank::plan
