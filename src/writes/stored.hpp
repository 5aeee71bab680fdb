#pragma once

// Messages and digests as the store keeps them. The forms are part of its schema.

#include <initializer_list>
#include <optional>
#include <string>

#include "gateway/kept_reply.hpp"

namespace stopbank::writes {

// Texts one after another, each behind its length.
class Packer {
public:
    Packer& add(std::string_view text);
    Packer& add(const http::Head& head, std::string_view body, const http::Fields& trailers);

    std::string bytes;

private:
    void add(const http::Fields& fields);
};

// Its views are into the packed bytes.
struct Message {
    http::Head head;
    std::string_view body;
    http::Fields trailers;
};

// Past the end, or in damaged bytes, it finds empty texts.
class Unpacker {
public:
    explicit Unpacker(std::string_view bytes) : rest_(bytes) {}

    std::string_view text();
    Message message();

private:
    http::Fields fields();

    std::string_view rest_;
};

// Of a reply that is not whole, only the status. `shared` leaves out what is meant for one caller.
std::string pack_reply(const http::Head& head, const gateway::KeptReply& rest, bool shared = false);

struct StoredReply : Message {
    bool whole = false;
};

StoredReply unpack_reply(std::string_view bytes);

// The first half of SHA-256. Different lists of parts have different digests.
std::string digest(std::initializer_list<std::string_view> parts);

std::string to_hex(std::string_view bytes);
std::optional<std::string> from_hex(std::string_view text);

}  // namespace stopbank::writes
