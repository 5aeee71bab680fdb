// Feeds are made, run and destroyed on the directory's thread alone. Other threads reach it by posting tasks,
// and stop a feed's calls at once by closing its outlet.

#include "discovery/directory.hpp"

#include <pthread.h>

#include <algorithm>
#include <csignal>
#include <map>
#include <thread>
#include <utility>

#include "discovery/feed.hpp"

namespace stopbank::discovery {
namespace {

using OnListing = std::function<void(const Listing&)>;

// The way from a feed to its subscriber. Closing it waits for a call under way, unless that call closes it.
class Outlet {
public:
    explicit Outlet(OnListing on_listing) : on_listing_(std::make_shared<OnListing>(std::move(on_listing))) {}

    void deliver(const Listing& listing) {
        const std::scoped_lock lock(mutex_);
        if (const auto on_listing = on_listing_) (*on_listing)(listing);
    }

    void close() {
        const std::scoped_lock lock(mutex_);
        on_listing_.reset();
    }

private:
    std::recursive_mutex mutex_;
    std::shared_ptr<OnListing> on_listing_;
};

class LiveSubscription final : public Directory::Subscription {
public:
    explicit LiveSubscription(std::function<void()> end) : end_(std::move(end)) {}
    ~LiveSubscription() override { end_(); }
    LiveSubscription(const LiveSubscription&) = delete;
    LiveSubscription& operator=(const LiveSubscription&) = delete;

private:
    std::function<void()> end_;
};

}  // namespace

class Directory::Thread {
public:
    void start(const std::shared_ptr<Outlet>& outlet, const config::Discovery& settings) {
        post([this, outlet, settings] {
            feeds_.try_emplace(outlet, reactor_, settings,
                               [outlet](const Listing& listing) { outlet->deliver(listing); });
        });
    }

    void end(const std::shared_ptr<Outlet>& outlet) {
        outlet->close();
        post([this, outlet] { feeds_.erase(outlet); });
    }

    void stop() {
        post([this] { running_ = false; });
        thread_.join();
    }

private:
    void post(std::function<void()> task) {
        const std::scoped_lock lock(mutex_);
        tasks_.push_back(std::move(task));
        reactor_.wake();
    }

    std::vector<std::function<void()>> take_tasks() {
        const std::scoped_lock lock(mutex_);
        return std::exchange(tasks_, {});
    }

    void run() {
        // Signals are for other threads, and a registry that hangs up must not raise SIGPIPE.
        sigset_t signals;
        sigfillset(&signals);
        pthread_sigmask(SIG_BLOCK, &signals, nullptr);
        pthread_setname_np(pthread_self(), "discovery");
        while (running_) {
            reactor_.turn();
            for (const auto& task : take_tasks()) task();
        }
        feeds_.clear();
    }

    Reactor reactor_;
    std::map<std::shared_ptr<Outlet>, Feed> feeds_;
    bool running_ = true;
    std::mutex mutex_;  // guards `tasks_`
    std::vector<std::function<void()>> tasks_;
    std::thread thread_{[this] { run(); }};
};

Directory::Directory() = default;

Directory::~Directory() {
    if (thread_) thread_->stop();
}

std::unique_ptr<Directory::Subscription> Directory::follow(const config::Discovery& discovery,
                                                           OnListing on_listing) {
    if (const auto* written = std::get_if<config::StaticSource>(&discovery.source)) {
        Roster roster(discovery.empty_grace);
        roster.answer(written_answer(*written), Reactor::now());
        if (roster.names().empty()) {
            on_listing(roster.listing());
            return std::make_unique<Subscription>();
        }
    }
    std::call_once(started_, [this] { thread_ = std::make_shared<Thread>(); });
    auto outlet = std::make_shared<Outlet>(std::move(on_listing));
    thread_->start(outlet, discovery);
    return std::make_unique<LiveSubscription>([thread = thread_, outlet] { thread->end(outlet); });
}

}  // namespace stopbank::discovery
