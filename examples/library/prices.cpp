// A price service stumbles and then goes down. The guard retries, falls back, and at last stops calling it.

#include <iostream>
#include <stopbank/guard.hpp>

using namespace std::chrono_literals;

namespace {

// Stands for a real client, which would keep to the timeout.
std::string fetch_price(stopbank::Duration /*timeout*/) {
    static int requests = 0;
    ++requests;
    if (requests == 2 || requests > 3) throw std::runtime_error("connection reset");
    return "4.20, from request " + std::to_string(requests);
}

}  // namespace

int main() {
    stopbank::Guard prices({
        .name = "prices",
        .deadline = 10s,
        .idempotent = true,
        .max_concurrency = 20,
        .breaker = stopbank::ThresholdBreaker{.window = 4U, .failure_rate = 0.5, .open_for = 30s},
    });

    for (int call = 0; call < 5; ++call) {
        const std::string price =
            prices.call([](stopbank::Attempt& attempt) { return fetch_price(attempt.time_left()); },
                        [](const stopbank::Setback& setback) {
                            return "the list price: " + std::string(name(setback.reason)) + " after " +
                                   std::to_string(setback.attempts) + " attempts";
                        });
        std::cout << price << '\n';
    }
}
