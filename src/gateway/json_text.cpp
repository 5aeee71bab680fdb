#include "gateway/json_text.hpp"

#include <algorithm>

#include <boost/json/serializer.hpp>
#include <boost/nowide/utf/convert.hpp>

namespace stopbank::gateway {

void append_quoted(std::string& json, std::string_view text) {
    const auto plain = [](char byte) { return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\'; };
    if (std::ranges::all_of(text, plain)) {
        json.append(1, '"').append(text).append(1, '"');
        return;
    }
    const std::string valid = as_utf8(text);
    boost::json::serializer serializer;
    serializer.reset(boost::json::string_view(valid));
    for (std::array<char, 256> space{}; !serializer.done();) {
        json += std::string_view(serializer.read(space.data(), space.size()));
    }
}

std::string as_utf8(std::string_view text) {
    return boost::nowide::utf::convert_string<char>(text.data(), text.data() + text.size());
}

}  // namespace stopbank::gateway
