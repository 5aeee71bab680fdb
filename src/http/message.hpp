#pragma once

// One model of a message for every version of HTTP. The codecs take framing and hop-by-hop fields out of
// what they receive and write their own, so those never cross from one connection to another.

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stopbank::http {

// The field names that the gateway or a codec acts on, so that each name is compared as text only once.
enum class Token : std::uint8_t {
    other,
    accept,
    age,
    authorization,
    cache_control,
    connection,
    content_length,
    content_type,
    cookie,
    date,
    envoy_timeout,
    expect,
    grpc_status,
    grpc_timeout,
    host,
    idempotency_key,
    keep_alive,
    max_forwards,
    proxy_connection,
    retry_after,
    set_cookie,
    stopbank_fallback,
    stopbank_refusal,
    stopbank_retry,
    te,
    transfer_encoding,
    upgrade,
    vary,
    x_attempt,
    x_forwarded_client_cert,
    x_forwarded_for,
    x_forwarded_host,
    x_forwarded_proto,
    x_timeout_ms,
};

using TokenSet = std::uint64_t;

template <class... Tokens>
constexpr TokenSet token_set(Tokens... tokens) {
    return ((TokenSet{1} << static_cast<unsigned>(tokens)) | ...);
}

Token token_of(std::string_view name);
std::string_view name_of(Token token);

struct Field {
    std::string_view name;
    std::string_view value;
    Token token = Token::other;
};

class Fields {
public:
    void add(const Field& field) {
        present_ |= token_set(field.token);
        fields_.push_back(field);
    }
    void add(Token token, std::string_view value) { add({name_of(token), value, token}); }
    void add(std::string_view name, std::string_view value) { add({name, value, token_of(name)}); }

    void remove(TokenSet tokens) {
        if (has_any(tokens)) remove_present(tokens);
    }
    void remove(std::string_view name);
    void clear() {
        fields_.clear();
        present_ = 0;
    }

    [[nodiscard]] bool has(Token token) const { return has_any(token_set(token)); }
    [[nodiscard]] bool has_any(TokenSet tokens) const { return (present_ & tokens) != 0; }
    // The first value.
    [[nodiscard]] std::optional<std::string_view> find(Token token) const {
        return has(token) ? find_present(token) : std::nullopt;
    }
    [[nodiscard]] std::optional<std::string_view> find(std::string_view name) const;
    // Every value, joined by commas.
    [[nodiscard]] std::optional<std::string> combined(std::string_view name) const;

    [[nodiscard]] bool empty() const { return fields_.empty(); }
    [[nodiscard]] std::size_t size() const { return fields_.size(); }
    [[nodiscard]] auto begin() const { return fields_.begin(); }
    [[nodiscard]] auto end() const { return fields_.end(); }

private:
    friend class OwnedHead;
    void remove_present(TokenSet tokens);
    [[nodiscard]] std::optional<std::string_view> find_present(Token token) const;

    std::vector<Field> fields_;
    TokenSet present_ = 0;
};

// The head of a request or a response. Its views belong to whoever passed it.
struct Head {
    std::string_view method;
    std::string_view target;     // path and query, byte for byte, or "*"
    std::string_view authority;  // the Host
    std::string_view reason;
    unsigned status = 0;
    bool has_body = false;
    bool accepts_trailers = false;
    // A request asks to become a WebSocket. A 101 agrees, and from then on both bodies are the tunnel's
    // bytes.
    bool websocket = false;
    std::optional<std::uint64_t> content_length;  // may describe a body that is not sent, as after HEAD
    Fields fields;

    // Keeps the memory of the fields.
    void clear();

    [[nodiscard]] bool informational() const { return status < 200 && !websocket; }
    [[nodiscard]] bool is_read() const { return method == "GET" || method == "HEAD"; }
    [[nodiscard]] bool is_safe() const { return is_read() || method == "OPTIONS"; }
    [[nodiscard]] std::string_view path() const { return target.substr(0, target.find('?')); }
};

// A head with its own copy of the bytes. Assigning again reuses the memory.
class OwnedHead {
public:
    OwnedHead() = default;
    OwnedHead(const OwnedHead&) = delete;
    OwnedHead& operator=(const OwnedHead&) = delete;

    void assign(const Head& head);
    void set_content_length(std::uint64_t length) { head_.content_length = length; }
    // Gives up the memory if an unusually large head has grown it.
    void trim();

    const Head& operator*() const { return head_; }
    const Head* operator->() const { return &head_; }
    [[nodiscard]] std::size_t bytes() const { return size_ + head_.fields.size() * sizeof(Field); }

private:
    Head head_;
    std::size_t size_ = 0;
    std::vector<char> storage_;
};

// A head of these fields alone.
std::unique_ptr<OwnedHead> copy_of(const Fields& trailers);

}  // namespace stopbank::http
