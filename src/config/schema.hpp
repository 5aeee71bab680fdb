#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stopbank::config {

// The keys that may stand at each place. A place is a path with its particulars left out, such as
// "routes[].retry" or "upstreams.NAME.queue"; the top level is "".
class Schema {
public:
    struct Advice {
        std::string fix;
        std::string key;                   // the one that was probably meant; may be empty
        std::optional<std::string> place;  // where it belongs, if that is elsewhere
    };

    void add(const std::string& place, const std::string& key);
    [[nodiscard]] bool allows(std::string_view place, std::string_view key) const;
    // At any place.
    [[nodiscard]] bool knows(std::string_view key) const { return !nearest_homes("", key).empty(); }
    // For a key that `place` does not allow. It is taken for a misspelling only of one that is `absent`.
    [[nodiscard]] Advice advise(std::string_view place, std::string_view key,
                                const std::vector<std::string_view>& absent) const;

    [[nodiscard]] std::vector<std::string_view> keys_at(std::string_view place) const;
    [[nodiscard]] const auto& places() const { return places_; }

private:
    [[nodiscard]] std::vector<std::string_view> nearest_homes(std::string_view place,
                                                              std::string_view key) const;

    std::map<std::string, std::vector<std::string>, std::less<>> places_;
};

// What the loader knows.
const Schema& schema();

// A kind of file, as one command reads it.
struct Language {
    const Schema& (*known)() = schema;
    std::string_view required_keys = "listen, upstreams and routes";
    // Whether the command has no use for the values at a place, so that a bad or missing one is no fault.
    bool (*unused)(std::string_view place) = nullptr;
};

std::string join_path(std::string_view parent, std::string_view key);
// The first few, with commas between them.
std::string list_of(const std::vector<std::string_view>& words);

}  // namespace stopbank::config
