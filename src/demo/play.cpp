#include "demo/play.hpp"

#include <cmath>
#include <stdexcept>

namespace stopbank::demo {
namespace {

constexpr Duration review_period = std::chrono::milliseconds(100);
// After a longer pause, as when the process was suspended, the missed requests are not sent in one burst.
constexpr Duration most_catching_up = std::chrono::milliseconds(250);

constexpr unsigned all_parts = [] {
    unsigned parts = 0;
    for (const Act& act : acts) parts += act.parts;
    return parts;
}();

}  // namespace

Service::Service(net::Loop& loop) {
    for (std::size_t index = 0; index < instance_count; ++index) instances_.emplace_back(loop, index);
}

std::vector<net::Address> Service::addresses() const {
    std::vector<net::Address> all;
    for (const Instance& instance : instances_) all.push_back(instance.address());
    return all;
}

void Service::take_down(std::size_t count) {
    for (std::size_t index = 0; index < instances_.size(); ++index) instances_[index].set_up(index >= count);
}

Play::Play(const Stage& stage, Duration length, bool repeats)
    : stage_(stage),
      length_(length),
      repeats_(repeats),
      next_arrival_(net::read_clock()),
      direct_(stage.loop, stage.exposed.addresses()),
      guarded_(stage.loop, {stage.gateway}),
      arrival_timer_(stage.loop, [this] { arrive(); }),
      review_timer_(stage.loop, [this] { review(); }) {
    begin(0, next_arrival_);
    stage_.screen.announce(0);
    arrival_timer_.set(next_arrival_);
    review_timer_.set(next_arrival_);
}

void Play::begin(std::size_t act, TimePoint at) {
    scenes_.push_back({act, at, at + length_ * acts[act].parts / all_parts});
    stage_.exposed.take_down(acts[act].instances_down);
    stage_.sheltered.take_down(acts[act].instances_down);
}

void Play::arrive() {
    const TimePoint now = stage_.loop.now();
    next_arrival_ = std::max(next_arrival_, now - most_catching_up);
    while (next_arrival_ <= now) {
        if (const Scene& last = scenes_.back(); next_arrival_ >= last.ends_at) {
            if (last.act + 1 == acts.size() && !repeats_) return;
            begin((last.act + 1) % acts.size(), next_arrival_);
        }
        send(scenes_.back());
    }
    arrival_timer_.set(next_arrival_);
}

void Play::send(Scene& scene) {
    const Act& act = acts[scene.act];
    const unsigned rate = act.quiet_rate + act.noisy_rate;
    const bool noisy = random_.below(rate) < act.noisy_rate;
    const Errand& errand = noisy ? noisy_errand : errands[random_.below(errands.size())];
    const std::string_view tenant = noisy ? noisy_tenant : quiet_tenants[random_.below(quiet_tenants.size())];
    Comparison& comparison = noisy ? scene.noisy : scene.quiet;
    direct_.call(errand, tenant, comparison.direct);
    guarded_.call(errand, tenant, comparison.guarded);
    ++scene.sent;
    next_arrival_ += from_seconds(-std::log1p(-random_.fraction()) / rate);
}

void Play::review() {
    if (direct_.ran_short() || guarded_.ran_short()) {
        throw std::runtime_error("the demo ran out of descriptors; it needs a limit (`ulimit -Hn`) of 4096");
    }
    const TimePoint now = stage_.loop.now();
    const Scene& scene = scenes_.front();
    Comparison all = scene.quiet;
    all.add(scene.noisy);
    const bool last = scene.act + 1 == acts.size() && !repeats_;
    const bool all_sent = scenes_.size() > 1 || (last && next_arrival_ >= scene.ends_at);
    if (all_sent && all.direct.total() == scene.sent && all.guarded.total() == scene.sent) {
        whole_.add(all);
        report(scene);
        if (last) return stage_.loop.stop();
        scenes_.pop_front();
        stage_.screen.announce(scenes_.front().act);
    } else {
        const double share = to_seconds(now - scene.begins_at) / to_seconds(scene.ends_at - scene.begins_at);
        stage_.screen.show_progress(std::min(share, 1.0), all);
    }
    review_timer_.set(now + review_period);
}

void Play::report(const Scene& scene) {
    const Screen& screen = stage_.screen;
    const Duration length = scene.ends_at - scene.begins_at;
    const bool mixed = acts[scene.act].noisy_rate > 0;
    screen.compare(scene.quiet, length, mixed ? "the other tenants" : "");
    if (mixed) screen.compare(scene.noisy, length, "the one that floods");
    if (scene.act + 1 < acts.size()) return;
    screen.heading("In all: " + std::to_string(whole_.direct.total()) + " requests each way");
    screen.compare(std::exchange(whole_, {}), length_);
}

}  // namespace stopbank::demo
