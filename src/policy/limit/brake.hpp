#pragma once

// A precaution for the start of a surge, before any reply can tell whether the service has room. It holds
// back attempts that the throughput shown so far could not finish within the deadline. It lets go, for the
// rest of that surge, while those it held still have time: so it delays healthy traffic but refuses none.

#include <optional>

#include "policy/limit/baseline.hpp"

namespace stopbank::policy {

class Brake {
public:
    // `turn` is what happened since the last call.
    void update(const Window& turn, const Present& present, const Baseline& baseline);
    [[nodiscard]] std::optional<double> limit() const { return limit_; }

private:
    std::optional<double> limit_;
    Window held_;  // since it was applied
    double began_with_ = 0;
    bool spent_ = false;  // in this surge
};

}  // namespace stopbank::policy
