#pragma once

// What must outlive the process. It blocks, so no worker calls it. Failures throw std::runtime_error.

#include <map>
#include <optional>
#include <string>

#include "store/sqlite.hpp"

namespace stopbank::store {

using FlagValues = std::map<std::string, bool, std::less<>>;

class Store {
public:
    // Creates the store or brings its schema up to date. Another program's file, or a newer one, is left
    // alone.
    explicit Store(const std::string& path);

    [[nodiscard]] FlagValues flags();
    // No value forgets the flag.
    void set_flag(std::string_view name, std::optional<bool> enabled);

private:
    Sqlite database_;
};

}  // namespace stopbank::store
