#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

namespace stopbank::config {

// What a file refers to outside itself: the environment, and other files.
class Surroundings {
public:
    explicit Surroundings(std::string folder) : folder_(std::move(folder)) {}

    // Replaces ${NAME}, ${NAME:-fallback} and ${file:PATH}, and "$${" by "${". What it puts in is not
    // searched again. Throws BadSecret.
    std::string substitute(std::string_view written);
    [[nodiscard]] std::string resolve(std::string_view path) const;

private:
    [[nodiscard]] std::string look_up(std::string_view reference) const;
    [[nodiscard]] std::string read_secret(std::string_view path) const;

    std::string folder_;
    std::size_t substituted_bytes_ = 0;
};

}  // namespace stopbank::config
