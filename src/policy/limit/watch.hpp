#pragma once

// The first stage, with no limit: learns the baseline, and watches for signs that the upstream is filling.
// A false alarm costs a few callers a short wait, so the bars are low.

#include <optional>

#include "policy/limit/baseline.hpp"

namespace stopbank::policy {

class Watch {
public:
    [[nodiscard]] static bool is_complete(const Window& window, const Baseline& baseline);

    // These return the evidence, if there is cause for alarm. The first is that replies have slowed or
    // stopped while attempts pile up; it needs no reply, so it looks at the window that is still open.
    [[nodiscard]] std::optional<Window> lull(const Window& open, const Present& present,
                                             const Baseline& baseline) const;
    [[nodiscard]] std::optional<Window> take(const Window& window, const Present& present,
                                             Baseline& baseline);

private:
    [[nodiscard]] bool is_slow(const Window& latest, const Present& present, const Baseline& baseline) const;
    void get_acquainted(Baseline& baseline);
    void follow(const Window& latest, Baseline& baseline);

    Window unsettled_;  // since latency was last normal
    Window lull_;       // since throughput was last normal
};

}  // namespace stopbank::policy
