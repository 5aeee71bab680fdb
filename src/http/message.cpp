#include "http/message.hpp"

#include <algorithm>
#include <array>

#include "http/text.hpp"

namespace stopbank::http {
namespace {

// In the order of Token.
constexpr auto names = std::to_array<std::string_view>({
    "",
    "Accept",
    "Age",
    "Authorization",
    "Cache-Control",
    "Connection",
    "Content-Length",
    "Content-Type",
    "Cookie",
    "Date",
    "x-envoy-expected-rq-timeout-ms",
    "Expect",
    "grpc-status",
    "grpc-timeout",
    "Host",
    "Idempotency-Key",
    "Keep-Alive",
    "Max-Forwards",
    "Proxy-Connection",
    "Retry-After",
    "Set-Cookie",
    "Stopbank-Fallback",
    "Stopbank-Refusal",
    "Stopbank-Retry",
    "TE",
    "Transfer-Encoding",
    "Upgrade",
    "Vary",
    "X-Attempt",
    "X-Forwarded-Client-Cert",
    "X-Forwarded-For",
    "X-Forwarded-Host",
    "X-Forwarded-Proto",
    "X-Timeout-Ms",
});
static_assert(names.size() == std::to_underlying(Token::x_timeout_ms) + 1);

constexpr std::size_t slot_count = 256;

constexpr std::size_t slot_of(std::string_view name) {
    const auto letter = [](char byte) { return static_cast<std::size_t>(lower(byte)); };
    return (name.size() * 2 + letter(name.front()) * 5 + letter(name.back())) % slot_count;
}

// A name that collides with another fails to compile; change the factors in slot_of then.
constexpr auto tokens_by_slot = [] {
    std::array<Token, slot_count> slots{};
    for (std::size_t index = 1; index < names.size(); ++index) {
        Token& slot = slots[slot_of(names[index])];
        if (slot != Token::other) std::abort();
        slot = static_cast<Token>(index);
    }
    return slots;
}();

// Holds a browser's head, with its cookies.
constexpr std::size_t usual_head_bytes = 8192;

}  // namespace

Token token_of(std::string_view name) {
    if (name.empty()) return Token::other;
    const Token token = tokens_by_slot[slot_of(name)];
    return same_text(name, name_of(token)) ? token : Token::other;
}

std::string_view name_of(Token token) {
    return names[std::to_underlying(token)];
}

void Fields::remove_present(TokenSet tokens) {
    std::erase_if(fields_, [&](const Field& field) { return (token_set(field.token) & tokens) != 0; });
    present_ &= ~tokens;
}

void Fields::remove(std::string_view name) {
    if (const Token token = token_of(name); token != Token::other) return remove(token_set(token));
    std::erase_if(fields_, [&](const Field& field) { return same_text(field.name, name); });
}

std::optional<std::string_view> Fields::find_present(Token token) const {
    return std::ranges::find(fields_, token, &Field::token)->value;
}

std::optional<std::string_view> Fields::find(std::string_view name) const {
    for (const Field& field : fields_) {
        if (same_text(field.name, name)) return field.value;
    }
    return std::nullopt;
}

std::optional<std::string> Fields::combined(std::string_view name) const {
    std::optional<std::string> all;
    for (const Field& field : fields_) {
        if (!same_text(field.name, name)) continue;
        (all ? all->append(", ") : all.emplace()).append(field.value);
    }
    return all;
}

void Head::clear() {
    method = target = authority = reason = {};
    status = 0;
    has_body = accepts_trailers = websocket = false;
    content_length.reset();
    fields.clear();
}

void OwnedHead::assign(const Head& head) {
    head_ = head;
    const auto for_each_view = [this](auto visit) {
        for (std::string_view* view : {&head_.method, &head_.target, &head_.authority, &head_.reason}) {
            visit(*view);
        }
        for (Field& field : head_.fields.fields_) {
            visit(field.name);
            visit(field.value);
        }
    };
    size_ = 0;
    for_each_view([this](std::string_view view) { size_ += view.size(); });
    if (storage_.size() < size_) storage_.resize(size_);
    char* next = storage_.data();
    for_each_view([&](std::string_view& view) {
        char* const start = next;
        next = put(next, view);
        view = {start, view.size()};
    });
}

void OwnedHead::trim() {
    if (bytes() <= usual_head_bytes) return;
    head_ = Head();
    storage_ = std::vector<char>();
    size_ = 0;
}

std::unique_ptr<OwnedHead> copy_of(const Fields& trailers) {
    auto copy = std::make_unique<OwnedHead>();
    copy->assign({.fields = trailers});
    return copy;
}

}  // namespace stopbank::http
