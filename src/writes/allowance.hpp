#pragma once

#include <atomic>
#include <cstddef>

namespace stopbank::writes {

// The memory of all the requests and replies that are on their way to or from the store, on any thread.
// It is unused exactly when no such work is under way.
class Allowance {
public:
    // One piece of work's part, given back when it is destroyed.
    class Share {
    public:
        explicit Share(Allowance& allowance) : allowance_(allowance) { add(overhead); }
        Share(const Share&) = delete;
        Share& operator=(const Share&) = delete;
        ~Share() { allowance_.used_ -= bytes_; }

        void add(std::size_t bytes) {
            bytes_ += bytes;
            allowance_.used_ += bytes;
        }

    private:
        Allowance& allowance_;
        std::size_t bytes_ = 0;
    };

    // New work is refused from here on. What has been executed is recorded whatever it takes.
    [[nodiscard]] bool spent() const { return used_ > ceiling; }
    [[nodiscard]] bool unused() const { return used_ == 0; }

private:
    static constexpr std::size_t ceiling = std::size_t{256} << 20U;
    // Stands for heads, an exchange and a connection, and so bounds the number of pieces too.
    static constexpr std::size_t overhead = std::size_t{8} << 10U;

    std::atomic<std::size_t> used_ = 0;
};

}  // namespace stopbank::writes
