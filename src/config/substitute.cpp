#include "config/substitute.hpp"

#include <cstdlib>
#include <filesystem>

#include <fmt/core.h>

#include "config/file.hpp"
#include "config/text.hpp"

namespace stopbank::config {
namespace {

constexpr std::size_t max_secret_mebibytes = 1;  // the limit of a Kubernetes secret
// Aliases can repeat one reference a great many times.
constexpr std::size_t max_substituted_bytes = std::size_t{256} << 20U;

[[noreturn]] void throw_malformed() {
    throw BadSecret(
        "has a malformed ${...}; write ${NAME}, ${NAME:-fallback} or ${file:PATH} with no braces inside, or "
        "$${ "
        "for a literal ${");
}

}  // namespace

std::string Surroundings::substitute(std::string_view written) {
    std::string result;
    for (auto start = written.find("${"); start != std::string_view::npos; start = written.find("${")) {
        result += written.substr(0, start);
        const bool escaped = start > 0 && written[start - 1] == '$';
        written.remove_prefix(start + 2);
        if (escaped) {
            result += '{';
            continue;
        }
        const std::size_t end = written.find_first_of("{}");
        if (end == std::string_view::npos || written[end] == '{') throw_malformed();
        if (substituted_bytes_ > max_substituted_bytes) {
            throw BadSecret("cannot be filled in, because the file's ${...} come to too much text");
        }
        const std::string value = look_up(written.substr(0, end));
        substituted_bytes_ += value.size();
        result += value;
        written.remove_prefix(end + 1);
    }
    return result.append(written);
}

std::string Surroundings::resolve(std::string_view path) const {
    return (std::filesystem::path(folder_) / path).string();
}

std::string Surroundings::look_up(std::string_view reference) const {
    constexpr std::string_view file = "file:";
    if (reference.starts_with(file)) return read_secret(trim(reference.substr(file.size())));

    const std::size_t separator = reference.find(":-");
    const std::string name(reference.substr(0, separator));
    if (!is_word(name, "_")) throw_malformed();
    const char* value = std::getenv(name.c_str());  // NOLINT(concurrency-mt-unsafe): nothing sets variables
    if (separator != std::string_view::npos && (value == nullptr || *value == '\0')) {
        return std::string(reference.substr(separator + 2));
    }
    if (value == nullptr) {
        throw BadSecret(fmt::format(
            "needs the environment variable {0}, which is not set; set it, or write ${{{0}:-fallback}}",
            printable(name)));
    }
    return value;
}

std::string Surroundings::read_secret(std::string_view path) const {
    if (path.empty()) throw_malformed();
    try {
        std::string secret = read_file(resolve(path), max_secret_mebibytes);
        if (secret.starts_with("\ufeff")) secret.erase(0, std::string_view("\ufeff").size());
        secret.erase(secret.find_last_not_of("\r\n") + 1);
        return secret;
    } catch (const BadValue& bad) {
        throw BadSecret(fmt::format("needs the file \"{}\", which {}", printable(path), bad.what()));
    }
}

}  // namespace stopbank::config
