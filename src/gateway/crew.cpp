#include "gateway/crew.hpp"

#include <pthread.h>

#include <algorithm>

#include "gateway/bounded_count.hpp"
#include "gateway/worker.hpp"

namespace stopbank::gateway {
namespace {

// Each caller may need an upstream connection too, and some descriptors go to everything else.
std::uint32_t connections_afforded(std::uint64_t descriptors) {
    constexpr std::uint64_t most = 500'000;
    const std::uint64_t set_aside = std::min<std::uint64_t>(descriptors / 2, 256);
    return static_cast<std::uint32_t>(std::clamp<std::uint64_t>((descriptors - set_aside) / 2, 1, most));
}

}  // namespace

Crew::Crew(std::size_t workers, std::uint64_t descriptors, ReplyCache& cache, AccessLog& log)
    : connections_afforded_(connections_afforded(descriptors)) {
    for (std::size_t index = 0; index < workers; ++index) {
        workers_.push_back(std::make_unique<Worker>(*this, index, cache, log));
    }
    for (const auto& worker : workers_) {
        pthread_setname_np(threads_.emplace_back(&Worker::run, worker.get()).native_handle(), "worker");
    }
}

Crew::~Crew() {
    for (const auto& worker : workers_) worker->post(&Worker::stop);
    for (std::thread& thread : threads_) thread.join();
}

void Crew::serve(std::shared_ptr<const Generation> generation, const std::vector<Listener>& listeners) {
    max_connections_ = generation->config().limits.max_connections.value_or(connections_afforded_);
    {
        const std::lock_guard lock(generation_mutex_);
        generation_.swap(generation);
        generation_number_ = generation_->number();
    }
    // All have a generation before any accepts, since one worker may hand a connection to another.
    for (const auto& worker : workers_) worker->post(&Worker::adopt_generation);
    for (const auto& worker : workers_)
        worker->post([listeners](Worker& self) { self.accept_from(listeners); });
}

void Crew::drain() {
    for (const auto& worker : workers_) {
        worker->post([this](Worker& self) {
            self.drain();
            ++draining_;
        });
    }
}

std::shared_ptr<const Generation> Crew::generation() const {
    const std::lock_guard lock(generation_mutex_);
    return generation_;
}

std::size_t Crew::idle_connections_per_worker() const {
    return std::max<std::size_t>(connections_afforded_ / workers_.size(), 1);
}

bool Crew::reserve_connection() {
    return add_within(connections_, 1, max_connections_);
}

Duration Crew::lag() const {
    return (*std::ranges::max_element(workers_, {}, &Worker::lag))->lag();
}

void Crew::wake() {
    for (const auto& worker : workers_) worker->shop().loop.wake();
}

Worker& Crew::idlest() const {
    return **std::ranges::min_element(workers_, {}, &Worker::connections);
}

Worker& Crew::busiest() const {
    return **std::ranges::max_element(workers_, {}, &Worker::connections);
}

}  // namespace stopbank::gateway
