#pragma once

// Reads any kind of YAML file with the reader layer: the configuration, or a scenario.

#include <filesystem>
#include <functional>

#include "config/reader.hpp"

namespace stopbank::config {

using ReadRoot = std::function<void(const Value& root)>;

// The keys that `read` asks for.
Schema survey(const ReadRoot& read);

// Throws Invalid.
Document read_document(std::string_view bytes, const std::filesystem::path& file, const Language& language,
                       const ReadRoot& read);

}  // namespace stopbank::config
