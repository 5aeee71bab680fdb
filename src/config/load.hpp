#pragma once

#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>
#include <vector>

#include "config/config.hpp"

namespace stopbank::config {

// what() holds every fault found, one a line: "FILE:LINE:COLUMN: key: cause; likely fix".
class Invalid : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

// Relative paths in the file are taken from the file's folder. Throws Invalid.
Config load_file(const std::filesystem::path& file);
// The text of a file that would be at this path.
Config load_text(std::string_view bytes, const std::filesystem::path& file);

class Document;

// For the commands that also ask which keys are written, and where.
struct Written {
    Config config;
    std::shared_ptr<const Document> document;
};

Written load_written(const std::filesystem::path& file);
// The same for a simulation, which needs no secrets, certificates or addresses. Any of those that is bad or
// missing is left out.
Written load_policies(const std::filesystem::path& file);
// Throws Invalid.
std::string file_bytes(const std::filesystem::path& file);

// The options of `stopbank run` that stand in for a file, as typed.
struct Options {
    std::vector<std::string> listen;
    std::vector<std::string> upstreams;
    std::optional<std::string> deadline;
    std::optional<std::string> admin;
    std::optional<std::string> workers;
};

// Throws Invalid, naming the option.
Config from_options(const Options& options);

}  // namespace stopbank::config
