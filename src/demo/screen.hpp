#pragma once

// What the demo prints. On a terminal it uses colour, and one last line that it keeps rewriting; anywhere
// else, plain lines.

#include <string>
#include <string_view>

#include "demo/script.hpp"
#include "demo/tally.hpp"

namespace stopbank::demo {

class Screen {
public:
    Screen();

    void introduce(std::string_view dashboard, std::string_view gateway, Duration length) const;
    void announce(std::size_t act) const;
    void show_progress(double share, const Comparison& so_far) const;
    // `whose` names the callers, where an act has more than one kind.
    void compare(const Comparison& comparison, Duration length, std::string_view whose = "") const;
    void heading(std::string_view text) const;
    void say(std::string_view text) const;

private:
    [[nodiscard]] std::string styled(std::string_view style, std::string_view text) const;
    [[nodiscard]] std::string bar(const Tally& tally) const;
    void row(std::string_view side, Tally tally, Duration length) const;

    bool terminal_;
    bool coloured_;
};

}  // namespace stopbank::demo
