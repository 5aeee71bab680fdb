#pragma once

// Turns what a source and the resolver say into a Listing. It does no I/O and is told the time.
//
// - A failure never changes the list.
// - An empty answer, for the service or for one name, replaces a full one only when it has been repeated for
//   the grace time with no failure between. A registry that dies and returns empty gets the whole of it.
// - The list is sorted and holds each address once.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "discovery/directory.hpp"
#include "discovery/resolution.hpp"
#include "discovery/target.hpp"

namespace stopbank::discovery {

class Roster {
public:
    struct Name {
        std::vector<std::string> addresses;  // the last good ones
        TimePoint confirmed_at;
        std::optional<TimePoint> empty_since;
        std::string problem;
        bool looked_up = false;
        bool known = false;  // its last lookup gave an answer, even an empty one
    };
    using Names = std::map<std::string, Name, std::less<>>;

    explicit Roster(Duration empty_grace) : empty_grace_(empty_grace) {}

    void answer(Answer answer, TimePoint now);
    // The last answer still holds.
    void confirm(TimePoint now);
    void fail(std::string error);
    // A name that is not among `names` is ignored.
    void resolved(const std::string& name, Resolution resolution, TimePoint now);

    // The names in the last answer.
    [[nodiscard]] const Names& names() const { return names_; }
    [[nodiscard]] bool awaits_first_lookups() const { return not_looked_up_ > 0; }

    // Brings the listing up to date.
    [[nodiscard]] const Listing& listing();

private:
    void track_names();
    [[nodiscard]] std::vector<EndpointSpec> merge() const;
    [[nodiscard]] bool believes_empty();
    [[nodiscard]] std::string problem() const;

    Duration empty_grace_;
    std::optional<Answer> answer_;
    TimePoint answered_at_;
    TimePoint heard_at_;  // the latest answer of either kind
    std::string error_;
    Names names_;
    std::size_t not_looked_up_ = 0;
    bool changed_ = false;   // since the last merge
    bool doubting_ = false;  // the merge is empty, and the list is not that yet
    std::optional<TimePoint> empty_since_;
    Listing listing_;
};

}  // namespace stopbank::discovery
