#include "config/file.hpp"

#include <array>
#include <cstdio>
#include <memory>
#include <system_error>

#include <fmt/core.h>

#include "config/text.hpp"

namespace stopbank::config {
namespace {

[[noreturn]] void throw_unreadable() {
    throw BadValue("cannot be read: " + lower(std::generic_category().message(errno)));
}

}  // namespace

std::string read_file(const std::string& path, std::size_t max_mebibytes) {
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"), &std::fclose);
    if (!file) throw_unreadable();
    std::string bytes;
    std::array<char, BUFSIZ> block{};
    while (const std::size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
        bytes.append(block.data(), count);
        if (bytes.size() > max_mebibytes << 20U) {
            throw BadValue(fmt::format("is larger than the limit of {} MiB", max_mebibytes));
        }
    }
    if (std::ferror(file.get()) != 0) throw_unreadable();
    return bytes;
}

}  // namespace stopbank::config
