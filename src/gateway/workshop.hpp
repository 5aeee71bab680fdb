#pragma once

// What the requests of one worker share. Only that worker's thread touches it, except to wake its loop.

#include <memory>
#include <string>
#include <vector>

#include <boost/smart_ptr/local_shared_ptr.hpp>

#include "gateway/access_log.hpp"
#include "gateway/composer.hpp"
#include "gateway/generation.hpp"
#include "gateway/origins.hpp"
#include "gateway/record.hpp"
#include "gateway/reserves.hpp"
#include "gateway/spill_file.hpp"
#include "stopbank/call.hpp"
#include "stopbank/lane.hpp"

namespace stopbank::gateway {

class Attempt;
class Exchange;
struct Workshop;

// Counted within one thread, so that pinning it for a request costs no atomic operation.
using PinnedGeneration = boost::local_shared_ptr<const Generation>;

// Objects that are used again and again, with the memory that they have grown.
template <class Object>
class Spares {
public:
    explicit Spares(Workshop& shop) : shop_(shop) {}

    // The object is its own from here until it gives itself back.
    Object& take() {
        ++in_use_;
        if (spare_.empty()) return *new Object(shop_);
        auto* object = static_cast<Object*>(spare_.back().release());
        spare_.pop_back();
        return *object;
    }

    void give_back(Object& object);
    void retire_spares();
    [[nodiscard]] std::size_t in_use() const { return in_use_; }

private:
    static constexpr std::size_t max_spares = 1024;

    Workshop& shop_;
    std::size_t in_use_ = 0;
    std::vector<std::unique_ptr<net::Retirable>> spare_;
};

struct Workshop {
    Workshop(std::size_t worker, ReplyCache& replies, AccessLog& access_log, Reserves& shared_reserves);

    // Counts the request and logs it.
    void report(const Record& record, const Generation& generation);
    void flush_log();
    // For new work. A request that is alone is served, so that no shortage locks itself in.
    [[nodiscard]] std::optional<Refused> refusal_for_memory() {
        if (!reserves.short_of_memory() || exchanges.in_use() <= 1) return std::nullopt;
        return memory_refusal();
    }
    [[nodiscard]] Refused memory_refusal();

    std::size_t index;
    ReplyCache& cache;
    Reserves& reserves;
    net::Loop loop;
    Lane lane;
    http::Client client{loop};
    Origins origins{loop, client};
    Composer composer;
    SpillFile spill_file{loop};
    Spares<Attempt> attempts{*this};
    Spares<Exchange> exchanges{*this};

private:
    AccessLog& log_;
    std::string log_lines_;
    net::Timer log_timer_;
};

template <class Object>
void Spares<Object>::give_back(Object& object) {
    --in_use_;
    if (spare_.size() == max_spares) return shop_.loop.retire(std::unique_ptr<Object>(&object));
    spare_.emplace_back(&object);
}

template <class Object>
void Spares<Object>::retire_spares() {
    for (auto& object : std::exchange(spare_, {})) shop_.loop.retire(std::move(object));
}

}  // namespace stopbank::gateway
