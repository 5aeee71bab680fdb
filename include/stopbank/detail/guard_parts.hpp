#pragma once

// What lets Guard::call take any callable, with all of its logic in one function that is no template.

#include <concepts>
#include <functional>
#include <optional>
#include <utility>

namespace stopbank::detail {

class Seat;

template <typename Callable, typename Argument>
concept Takes = std::invocable<Callable&, Argument> || std::invocable<Callable&>;

// Passes the argument if the callable wants it.
template <typename Callable, typename Argument>
    requires Takes<Callable, Argument&>
decltype(auto) offer(Callable& callable, Argument& argument) {
    if constexpr (std::invocable<Callable&, Argument&>) {
        return std::invoke(callable, argument);
    } else {
        return std::invoke(callable);
    }
}

template <typename Callable, typename Argument>
using ResultOf = decltype(offer(std::declval<Callable&>(), std::declval<Argument>()));

// The result of the latest attempt.
template <typename Result>
class Kept {
public:
    // The earlier result goes first, as it may hold something that the next attempt needs.
    template <typename Callable, typename Argument>
    void fill(Callable& callable, Argument& argument) {
        drop();
        box_.emplace(callable, argument);
    }
    void drop() { box_.reset(); }
    Result take() { return std::forward<Result>(box_->value); }

private:
    // An optional cannot hold a reference.
    struct Box {
        template <typename Callable, typename Argument>
        Box(Callable& callable, Argument& argument) : value(offer(callable, argument)) {}

        Result value;
    };

    std::optional<Box> box_;
};

template <>
class Kept<void> {
public:
    template <typename Callable, typename Argument>
    void fill(Callable& callable, Argument& argument) {
        offer(callable, argument);
    }
    void drop() {}
    void take() {}
};

}  // namespace stopbank::detail
