#include "writes/stored.hpp"

#include <openssl/evp.h>

#include <memory>
#include <stdexcept>

#include <boost/algorithm/hex.hpp>

#include "http/text.hpp"

namespace stopbank::writes {

Packer& Packer::add(std::string_view text) {
    bytes.append(http::Digits(text.size()).view()).append(":").append(text);
    return *this;
}

// No field has an empty name, so one ends the list.
void Packer::add(const http::Fields& fields) {
    for (const http::Field& field : fields) add(field.name).add(field.value);
    add("");
}

Packer& Packer::add(const http::Head& head, std::string_view body, const http::Fields& trailers) {
    add(head.method).add(head.target).add(head.authority);
    add(http::Digits(head.status).view()).add(head.reason);
    add(head.has_body ? "body" : "")
        .add(head.content_length ? "sized" : "")
        .add(head.accepts_trailers ? "trailers" : "");
    add(head.fields);
    add(body).add(trailers);
    return *this;
}

std::string_view Unpacker::text() {
    const std::uint64_t size = http::whole_number(http::take_until(rest_, ':')).value_or(0);
    const std::string_view found = rest_.substr(0, size);
    rest_.remove_prefix(found.size());
    return found;
}

http::Fields Unpacker::fields() {
    http::Fields found;
    for (std::string_view name = text(); !name.empty(); name = text()) found.add(name, text());
    return found;
}

Message Unpacker::message() {
    Message found;
    http::Head& head = found.head;
    head.method = text();
    head.target = text();
    head.authority = text();
    head.status = static_cast<unsigned>(http::whole_number(text()).value_or(0));
    head.reason = text();
    head.has_body = !text().empty();
    const bool sized = !text().empty();
    head.accepts_trailers = !text().empty();
    head.fields = fields();
    found.body = text();
    found.trailers = fields();
    if ((head.has_body || sized) && found.trailers.empty()) head.content_length = found.body.size();
    return found;
}

std::string pack_reply(const http::Head& head, const gateway::KeptReply& rest, bool shared) {
    Packer packer;
    if (!rest.whole) return std::move(packer.add("").add({.status = head.status}, "", {}).bytes);
    http::Head kept = head;
    if (shared) kept.fields.remove(http::token_set(http::Token::set_cookie));
    return std::move(packer.add("whole").add(kept, rest.body, rest.trailers->fields).bytes);
}

StoredReply unpack_reply(std::string_view bytes) {
    Unpacker unpacker(bytes);
    const bool whole = !unpacker.text().empty();
    return {unpacker.message(), whole};
}

std::string digest(std::initializer_list<std::string_view> parts) {
    // Looking the algorithm up costs more than using it.
    static const EVP_MD* const sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
    const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
    if (EVP_DigestInit_ex(context.get(), sha256, nullptr) != 1)
        throw std::runtime_error("OpenSSL has no SHA-256");
    for (const std::string_view part : parts) {
        http::Digits size(part.size());
        size.followed_by(":");
        for (const std::string_view bytes : {size.view(), part})
            EVP_DigestUpdate(context.get(), bytes.data(), bytes.size());
    }
    std::array<unsigned char, 32> sum{};
    EVP_DigestFinal_ex(context.get(), sum.data(), nullptr);
    return {sum.begin(), sum.begin() + sum.size() / 2};
}

std::string to_hex(std::string_view bytes) {
    return boost::algorithm::hex_lower(std::string(bytes));
}

std::optional<std::string> from_hex(std::string_view text) {
    try {
        return boost::algorithm::unhex(std::string(text));
    } catch (const boost::algorithm::hex_decode_error&) {
        return std::nullopt;
    }
}

}  // namespace stopbank::writes
