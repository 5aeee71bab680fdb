#include "http/head_rules.hpp"

#include <boost/container/small_vector.hpp>

#include "http/text.hpp"
#include "http/values.hpp"

namespace stopbank::http {
namespace {

constexpr Fault bad_length{.text = "Content-Length is malformed, or is given twice with different values"};
constexpr Fault bad_coding{
    .text = "Transfer-Encoding must be `chunked`, once, in HTTP/1.1 and without Content-Length"};
constexpr Fault bad_host{.text = "the request needs exactly one valid Host field"};
constexpr Fault bad_target{.text = "the target must be a path, or an http URL, without a fragment"};
constexpr Fault no_tunnels{.text = "CONNECT is not supported"};
constexpr Fault bad_status{.text = "the status is not one that can be relayed"};
constexpr Fault too_many_options{.text = "Connection names too many fields"};

constexpr TokenSet of_the_connection =
    token_set(Token::connection, Token::content_length, Token::keep_alive, Token::proxy_connection, Token::te,
              Token::transfer_encoding, Token::upgrade);

// Each one costs a pass over the fields.
constexpr std::size_t max_connection_options = 32;

constexpr ByteSet authority_bytes = letters_digits_and("-._~%!$&'()*+;=:[]");

bool valid_authority(std::string_view authority) {
    return std::ranges::all_of(authority, [](unsigned char byte) { return authority_bytes[byte]; });
}

// Any other coding would have to be passed on undecoded, and recipients disagree on where such a body ends.
bool valid_coding(const Head& head, const Persistence& persistence) {
    if (!head.fields.has(Token::transfer_encoding)) return true;
    return !persistence.http10 && !head.content_length &&
           same_text(head.fields.combined(name_of(Token::transfer_encoding)).value_or(""), "chunked");
}

// A length may be repeated, if it is the same each time.
bool settle_length(Head& head) {
    if (!head.fields.has(Token::content_length)) return true;
    for (const Field& field : head.fields) {
        if (field.token != Token::content_length) continue;
        if (field.value.empty() || field.value.ends_with(',')) return false;
        for (std::string_view rest = field.value; !rest.empty();) {
            const auto length = whole_number(trimmed(take_until(rest, ',')));
            if (!length || *length == UINT64_MAX || head.content_length.value_or(*length) != *length)
                return false;
            head.content_length = length;
        }
    }
    return true;
}

const Fault* settle_framing(Head& head, const Persistence& persistence) {
    if (!settle_length(head)) return &bad_length;
    return valid_coding(head, persistence) ? nullptr : &bad_coding;
}

const Fault* settle_connection(Fields& fields, Persistence& persistence) {
    bool keep_alive = !persistence.http10;
    bool close = false;
    if (fields.has(Token::connection)) {
        boost::container::small_vector<std::string_view, 4> named;
        for (const Field& field : fields) {
            if (field.token != Token::connection) continue;
            for (std::string_view rest = field.value; !rest.empty();) {
                const std::string_view option = trimmed(take_until(rest, ','));
                close |= same_text(option, "close");
                if (same_text(option, "keep-alive")) {
                    keep_alive = true;
                } else {
                    named.push_back(option);
                }
            }
        }
        if (named.size() > max_connection_options) return &too_many_options;
        for (const std::string_view name : named) fields.remove(name);
    }
    persistence.keep_alive = keep_alive && !close;
    fields.remove(of_the_connection | token_set(Token::host));
    return nullptr;
}

const Fault* settle_host(Head& head, const Persistence& persistence) {
    std::size_t count = 0;
    for (const Field& field : head.fields) {
        if (field.token != Token::host) continue;
        head.authority = field.value;
        ++count;
    }
    const bool counted_well = count == 1 || (count == 0 && persistence.http10);
    return counted_well ? nullptr : &bad_host;
}

// A whole URL is turned into a path, and its authority overrides Host.
const Fault* settle_target(Head& head) {
    if (head.target.starts_with('/') || head.target == "*" || head.method == "CONNECT")
        return check_request_target(head);

    std::string_view rest = head.target;
    const std::string_view scheme = take_until(rest, ':');
    if (!(same_text(scheme, "http") || same_text(scheme, "https")) || !rest.starts_with("//"))
        return &bad_target;
    rest.remove_prefix(2);
    head.authority = rest.substr(0, rest.find_first_of("/?"));
    rest.remove_prefix(head.authority.size());
    if (head.authority.empty()) return &bad_target;
    if (rest.starts_with('/')) {
        head.target = rest;
    } else {
        thread_local std::string rooted;
        head.target = rooted.assign("/").append(rest);
    }
    return check_request_target(head);
}

// No other protocol is passed on: a tunnel for h2c, say, would carry requests past every policy.
bool names_websocket(const Fields& fields) {
    if (!same_text(fields.find(Token::upgrade).value_or(""), "websocket")) return false;
    bool named = false;
    for_each_member(fields.combined(name_of(Token::connection)).value_or(""),
                    [&](auto option, auto) { named |= same_text(option, "upgrade"); });
    return named;
}

}  // namespace

const Fault* check_request_target(const Head& head) {
    if (head.method == "CONNECT") return &no_tunnels;
    if (!valid_authority(head.authority)) return &bad_host;
    const bool rooted = head.target.starts_with('/') || (head.target == "*" && head.method == "OPTIONS");
    return rooted && !head.target.contains('#') ? nullptr : &bad_target;
}

const Fault* settle_request(Head& head, Persistence& persistence) {
    if (const Fault* fault = settle_framing(head, persistence)) return fault;
    if (const Fault* fault = settle_host(head, persistence)) return fault;
    if (const Fault* fault = settle_target(head)) return fault;
    const bool has_body = head.content_length > 0U || head.fields.has(Token::transfer_encoding);
    head.websocket = names_websocket(head.fields) && head.method == "GET" && !has_body && !persistence.http10;
    if (const auto codings = head.fields.find(Token::te)) {
        for_each_member(*codings,
                        [&](auto name, auto) { head.accepts_trailers |= same_text(name, "trailers"); });
    }
    return settle_connection(head.fields, persistence);
}

const Fault* settle_response(Head& head, Persistence& persistence) {
    head.websocket = head.status == 101;
    if (head.status < 100 || (head.websocket && !names_websocket(head.fields))) return &bad_status;
    if (const Fault* fault = settle_framing(head, persistence)) return fault;
    if (const auto hints = head.fields.find(Token::keep_alive)) {
        for_each_member(*hints, [&](std::string_view name, std::string_view value) {
            const auto seconds = whole_number(value);
            if (seconds && same_text(name, "timeout")) {
                persistence.idle_limit = saturated(*seconds, std::chrono::seconds(1));
            }
        });
    }
    return settle_connection(head.fields, persistence);
}

void settle_trailers(Fields& trailers) {
    // A recipient that merges trailers into the head must not find these there.
    trailers.remove(~token_set(Token::other, Token::grpc_status));
}

}  // namespace stopbank::http
