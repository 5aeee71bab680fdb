#pragma once

// From a request to the record that stands for it.

#include <optional>
#include <span>

#include "gateway/escort.hpp"
#include "store/keys.hpp"

namespace stopbank::writes {

// The value of an Idempotency-Key, which may be in quotes. Absent unless it is 1 to 255 printable characters.
std::optional<std::string> parse_key(std::string_view written);

// The values of the fields that say whose request it is. Absent if one is missing or empty.
std::optional<std::string> credentials_in(const http::Head& head, std::span<const std::string> fields);

// In lower case, without its port.
std::string host_name_of(const http::Head& head);

// What operators are shown of a request. A query may hold secrets.
std::string summary_of(const http::Head& head);

struct Keying {
    std::optional<store::Key> key;  // still without its payload
    std::optional<Refusal> refusal;
    std::string detail;
};

// For a route with `idempotency` or `jobs`.
Keying keying_of(const gateway::Registrar::Arrival& arrival);

std::string payload_of(const http::Head& head, std::string_view body);

}  // namespace stopbank::writes
