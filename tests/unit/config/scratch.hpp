#pragma once

#include <stdlib.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "config/load.hpp"

namespace stopbank::config {

// Seven lines. Text that follows it belongs to the route when indented by four, and else to the top level.
inline const std::string minimal =
    "listen: 127.0.0.1:8080\n"
    "upstreams:\n"
    "  accounts:\n"
    "    endpoints: [127.0.0.1:9001]\n"
    "routes:\n"
    "  - path: /api/v1\n"
    "    upstream: accounts\n";

inline std::string replaced(std::string text, std::string_view part, std::string_view with) {
    for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + with.size())) {
        text.replace(at, part.size(), with);
    }
    return text;
}

// The line is the eighth.
inline std::string on_route(const std::string& line) {
    return minimal + "    " + line + "\n";
}

// The line is the fifth.
inline std::string on_upstream(const std::string& line) {
    return replaced(minimal, "routes:", "    " + line + "\nroutes:");
}

// The line is the fourth.
inline std::string with_source(const std::string& line) {
    return replaced(minimal, "endpoints: [127.0.0.1:9001]", line);
}

// A folder that lasts as long as the program.
inline const std::filesystem::path& scratch() {
    static const struct Folder {
        Folder() {
            std::string pattern = std::filesystem::temp_directory_path() / "stopbank-config-XXXXXX";
            if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
            path = pattern;
        }
        ~Folder() { std::filesystem::remove_all(path); }

        std::filesystem::path path;
    } folder;
    return folder.path;
}

inline std::filesystem::path write(const std::string& name, std::string_view bytes) {
    // Truncating a file makes some file systems flush it.
    std::filesystem::remove(scratch() / name);
    std::ofstream(scratch() / name, std::ios::binary) << bytes;
    return scratch() / name;
}

inline Config load(std::string_view text) {
    return load_file(write("c.yaml", text));
}

// The report without the file's name, or "" for a file that loads.
inline std::string faults_of_file(const std::filesystem::path& file) {
    try {
        load_file(file);
        return "";
    } catch (const Invalid& invalid) {
        return replaced(invalid.what(), file.string() + ":", "");
    }
}

inline std::string faults_of(std::string_view text) {
    return faults_of_file(write("c.yaml", text));
}

}  // namespace stopbank::config
