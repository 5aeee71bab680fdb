#include "jobs/line.hpp"

#include <ranges>

#include "jobs/delivery.hpp"

namespace stopbank::jobs {
namespace {

using namespace std::chrono_literals;
using store::Commit;

constexpr std::int64_t max_bytes_in_hand = std::int64_t{32} << 20U;
constexpr std::int64_t max_claimed_at_once = 256;
// The longest is how late a recovery may be noticed.
constexpr Duration shortest_pause = 10ms;
constexpr Duration longest_pause = 1s;
// While replies come this close together, a claim marks its jobs as running at once. That saves a commit for
// each, during which it would hold a slot; the price is that a crash makes the few that were still waiting
// for a slot unknown too.
constexpr Duration flowing_gap = 20ms;

bool limits_each_tenant(const config::Route& route) {
    return std::ranges::any_of(route.policy.rate_limits,
                               [](const auto& limit) { return limit.per != RateLimitSettings::Per::route; });
}

// What the store's thread needs to know to choose jobs.
struct Choice {
    store::JobWish wish;
    std::int64_t places = 0;
    std::int64_t bytes = 0;  // the last job may pass it
    std::string cursor;
    std::map<std::string, std::optional<std::int64_t>> in_hand;  // no number while paused
    std::shared_ptr<const std::map<std::string, double>> weights;

    // Returns the next cursor.
    std::string claim(store::Transaction& work, std::vector<store::ClaimedJob>& jobs) const {
        auto tenants = waiting_tenants(work, wish.route, cursor, places + std::ssize(in_hand));
        std::erase_if(tenants,
                      [&](const auto& tenant) { return in_hand.contains(tenant) && !in_hand.at(tenant); });
        std::vector<Claimant> claimants;
        for (const std::string& tenant : tenants) {
            claimants.push_back({.weight = weights->contains(tenant) ? weights->at(tenant) : 1,
                                 .in_hand = in_hand.contains(tenant) ? *in_hand.at(tenant) : 0});
        }
        share_out(claimants, places);
        std::string last = cursor;
        std::int64_t bytes_left = bytes;
        for (const auto [tenant, claimant] : std::views::zip(tenants, claimants)) {
            if (claimant.granted == 0) continue;
            claim_jobs(work, wish, last = tenant, claimant.granted, bytes_left, jobs);
        }
        // No other work in the transaction may come between reading the jobs and marking them.
        work.database.settle();
        return last;
    }
};

}  // namespace

Line::Line(writes::Means& means, gateway::Workshop& shop, std::string route, Backlog& backlog)
    : means_(means),
      shop_(shop),
      name_(std::move(route)),
      backlog_(backlog),
      period_timer_(shop.loop, [this] { on_period(); }),
      claim_timer_(shop.loop, [this] { claim(); }) {}

void Line::configure(gateway::PinnedGeneration generation, const gateway::ServedRoute* route) {
    generation_ = std::move(generation);
    route_ = route;
    std::map<std::string, double> weights;
    for (const auto& [tenant, weight] : generation_->config().tenant_weights)
        weights[writes::digest({tenant})] = weight;
    weights_ = std::make_shared<const std::map<std::string, double>>(std::move(weights));
    period_timer_.set(now());
}

void Line::stop() {
    route_ = nullptr;
    generation_.reset();
    for (const auto& delivery : std::list(in_hand_)) delivery->recall();
}

void Line::look() {
    may_find_more_ = true;
    claim();
}

void Line::on_period() {
    if (route_ == nullptr) return;
    period_timer_.set(now() + Pace::period);
    parked_ = 0;
    if (limits_each_tenant(*route_->config)) park_waiting_jobs();
    pace_.end_period({.held_back = std::exchange(held_back_, false),
                      .in_hand = std::ssize(in_hand_) - parked_,
                      .waiting = std::ranges::count_if(in_hand_, &Delivery::in_admission) - parked_,
                      .most = route_->config->jobs->concurrency});
    std::erase_if(tenants_, [&](const auto& entry) {
        return entry.second.in_hand == 0 && entry.second.paused_until <= now();
    });
    if (backlog_.status(now()).tally.waiting > 0) look();
}

// A job that waits for its tenant's own rate limit must not keep other tenants' jobs out of the window.
void Line::park_waiting_jobs() {
    for (const auto& delivery : in_hand_) {
        if (!delivery->in_admission() || now() - delivery->claimed_at < Pace::period) continue;
        ++parked_;
        tenants_[delivery->tenant()].paused_until = now() + Pace::period;
    }
}

std::int64_t Line::room() const {
    if (bytes_in_hand_ >= max_bytes_in_hand) return 0;
    const std::int64_t window =
        std::min<std::int64_t>(pace_.window() + parked_, route_->config->jobs->concurrency);
    return std::min(window - std::ssize(in_hand_), max_claimed_at_once);
}

void Line::claim() {
    if (route_ == nullptr || claiming_ || !may_find_more_) return;
    if (now() < paused_until_) return claim_timer_.set(paused_until_);
    const config::Route& route = *route_->config;
    Choice choice{.places = room(),
                  .bytes = max_bytes_in_hand - bytes_in_hand_,
                  .cursor = cursor_,
                  .weights = weights_};
    held_back_ |= choice.places <= 0;
    if (choice.places <= 0) return;
    choice.wish = {.route = name_,
                   .claim = means_.store.new_claim(),
                   .as_running = now() < flowing_until_,
                   .repeatable = route.policy.idempotent || route.policy.upstream_deduplicates,
                   .max_attempts = route.jobs->attempts};
    for (const auto& [digest, tenant] : tenants_) {
        choice.in_hand[digest] = tenant.paused_until > now() ? std::nullopt : std::optional(tenant.in_hand);
    }
    claiming_ = true;
    may_find_more_ = false;
    auto then = [this, wish = choice.wish, places = choice.places,
                 under_way = std::make_shared<writes::Allowance::Share>(means_.allowance)](Commit commit,
                                                                                           Haul& haul) {
        held_back_ |= std::ssize(haul.jobs) == places;
        on_haul(commit, wish, haul);
    };
    means_.store.submit<Haul>(
        shop_.loop, {},
        [chosen = std::move(choice)](store::Transaction& work, Haul& haul) {
            haul.cursor = chosen.claim(work, haul.jobs);
        },
        std::move(then));
}

void Line::on_haul(Commit commit, const store::JobWish& wish, Haul& haul) {
    if (commit == Commit::done && route_ != nullptr) {
        cursor_ = std::move(haul.cursor);
        may_find_more_ |= !haul.jobs.empty();
        for (store::ClaimedJob& job : haul.jobs) {
            ++tenants_[job.tenant].in_hand;
            bytes_in_hand_ += std::ssize(job.request);
            const auto delivery = std::make_shared<Delivery>(*this, std::move(job), wish);
            delivery->start(in_hand_.insert(in_hand_.end(), delivery));
        }
    } else if (commit != Commit::failed && !haul.jobs.empty()) {
        means_.store.insist(
            shop_.loop, 0, [claim = wish.claim](store::Transaction& work) { return_jobs(work, claim); },
            [] {});
    }
    if (commit != Commit::done) paused_until_ = now() + Pace::period;
    claiming_ = false;
    claim();
}

void Line::on_turned_away(const Delivery& delivery, const std::optional<Refused>& refused) {
    flowing_until_ = {};
    may_find_more_ = true;
    if (!refused || route_ == nullptr) return;
    if (refused->reason == Refusal::rate_limited) {
        const TimePoint until = now() + std::clamp(refused->retry_after, shortest_pause, longest_pause);
        (limits_each_tenant(*route_->config) ? tenants_[delivery.tenant()].paused_until : paused_until_) =
            until;
        return pace_.on_trouble();
    }
    pace_.on_trouble();
    if (now() < paused_until_) return;
    pause_ = std::clamp(2 * pause_, shortest_pause, longest_pause);
    paused_until_ = now() + from_seconds(to_seconds(pause_) * shop_.lane.random().between(0.5, 1));
}

void Line::on_attempted(const Delivery& delivery, const Attempted& attempt, Duration latency) {
    backlog_.note_attempt(delivery.tenant());
    pause_ = {};
    if (shows_trouble(attempt)) {
        flowing_until_ = {};
        return pace_.on_trouble();
    }
    pace_.on_reply(latency);
    if (now() - std::exchange(replied_at_, now()) < flowing_gap) flowing_until_ = now() + flowing_gap;
}

// The claim waits for the end of the turn, so that one serves all the deliveries that end in it.
void Line::let_go(Delivery& delivery) {
    --tenants_[delivery.tenant()].in_hand;
    bytes_in_hand_ -= delivery.bytes();
    in_hand_.erase(delivery.place());
    claim_timer_.set(now());
}

}  // namespace stopbank::jobs
