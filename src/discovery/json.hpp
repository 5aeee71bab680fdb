#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <boost/json/parser.hpp>
#include <boost/json/value.hpp>

#include "discovery/room.hpp"
#include "discovery/target.hpp"
#include "net/spelling.hpp"

namespace stopbank::discovery {

// A view into a document that is not trusted: whatever is missing or of another type reads as absent.
class Json {
public:
    explicit Json(const boost::json::value* value) : value_(value) {}

    [[nodiscard]] Json operator[](std::string_view key) const {
        return Json(is_object() ? value_->get_object().if_contains(key) : nullptr);
    }

    [[nodiscard]] bool is_absent() const { return value_ == nullptr || value_->is_null(); }
    [[nodiscard]] bool is_object() const { return value_ != nullptr && value_->is_object(); }
    [[nodiscard]] bool is_list() const { return value_ != nullptr && value_->is_array(); }

    [[nodiscard]] std::vector<Json> items() const {
        std::vector<Json> items;
        if (!is_list()) return items;
        for (const auto& item : value_->get_array()) items.emplace_back(&item);
        return items;
    }

    [[nodiscard]] std::string_view text() const {
        return value_ != nullptr && value_->is_string() ? std::string_view(value_->get_string()) : "";
    }

    // Numbers and flags may be quoted, as Eureka's are.
    [[nodiscard]] std::optional<std::int64_t> integer() const {
        if (value_ != nullptr && value_->is_int64()) return value_->get_int64();
        return net::integer<std::int64_t>(text());
    }

    [[nodiscard]] bool flag_or(bool otherwise) const {
        if (value_ != nullptr && value_->is_bool()) return value_->get_bool();
        return text() == "true" || (text() != "false" && otherwise);
    }

private:
    const boost::json::value* value_;
};

class JsonDocument {
public:
    // Throws BadReply.
    explicit JsonDocument(std::string_view text) : root_(parse(text)) {}

    [[nodiscard]] Json root() const { return Json(&root_); }

private:
    boost::json::value parse(std::string_view text) {
        boost::json::parse_options options;
        options.allow_invalid_utf8 = true;  // one instance's odd metadata must not cost the whole list
        boost::json::error_code error;
        boost::json::parser parser(&memory_, options);
        parser.reset(&memory_);
        parser.write(text, error);
        if (error) throw BadReply("the reply is not JSON (" + error.message() + ")");
        return parser.release();
    }

    CheckedMemory memory_;
    boost::json::value root_;
};

}  // namespace stopbank::discovery
