#include "http/values.hpp"

#include <array>
#include <string>

#include <boost/beast/http/status.hpp>

#include "http/text.hpp"

namespace stopbank::http {
namespace {

using namespace std::chrono_literals;

// The program never sets a locale, so the names of days and months are English.
constexpr std::array date_forms = {"%a, %d %b %Y %H:%M:%S GMT", "%A, %d-%b-%y %H:%M:%S GMT",
                                   "%a %b %d %H:%M:%S %Y"};

std::optional<Duration> timeout_in(const Field& field) {
    if (field.token == Token::grpc_timeout) return parse_grpc_timeout(field.value);
    if (field.token != Token::x_timeout_ms && field.token != Token::envoy_timeout) return std::nullopt;
    std::string_view fraction = field.value;
    const auto count = whole_number(take_until(fraction, '.'));
    if (!count || (!fraction.empty() && !whole_number(fraction))) return std::nullopt;
    // To Envoy, zero means that there is no limit.
    if (*count == 0 && field.token == Token::envoy_timeout) return std::nullopt;
    return saturated(*count, 1ms);
}

}  // namespace

std::string_view date_text(std::time_t time) {
    thread_local std::time_t written_for = -1;
    thread_local std::array<char, 32> text{};
    thread_local std::size_t size = 0;
    if (written_for != time) {
        std::tm parts{};
        size = std::strftime(text.data(), text.size(), date_forms[0], gmtime_r(&time, &parts));
        written_for = time;
    }
    return {text.data(), size};
}

std::optional<std::time_t> parse_date(std::string_view text) {
    const std::string terminated(text);
    for (const char* form : date_forms) {
        std::tm parts{};
        const char* end = strptime(terminated.c_str(), form, &parts);
        if (end != nullptr && *end == '\0') return timegm(&parts);
    }
    return std::nullopt;
}

std::optional<Duration> parse_retry_after(std::string_view text, std::time_t now) {
    if (const auto seconds = whole_number(text)) return saturated(*seconds, 1s);
    if (const auto date = parse_date(text)) return saturated(std::max<std::time_t>(*date - now, 0), 1s);
    return std::nullopt;
}

std::optional<Duration> stated_timeout(const Fields& fields) {
    std::optional<Duration> least;
    if (!fields.has_any(token_set(Token::x_timeout_ms, Token::grpc_timeout, Token::envoy_timeout)))
        return least;
    for (const Field& field : fields) {
        const auto timeout = timeout_in(field);
        if (timeout && (!least || *timeout < *least)) least = timeout;
    }
    return least;
}

std::optional<Duration> parse_grpc_timeout(std::string_view text) {
    constexpr std::string_view letters = "HMSmun";
    constexpr std::array<Duration, letters.size()> units = {1h, 1min, 1s, 1ms, 1us, 1ns};
    if (text.empty()) return std::nullopt;
    const std::size_t unit = letters.find(text.back());
    const auto count = whole_number(text.substr(0, text.size() - 1));
    if (unit == std::string_view::npos || !count) return std::nullopt;
    return saturated(*count, units[unit]);
}

Duration saturated(std::uint64_t count, Duration unit) {
    const auto most = static_cast<std::uint64_t>(longest_duration / unit);
    return unit * static_cast<Duration::rep>(std::min(count, most));
}

std::string_view host_of(std::string_view authority) {
    if (authority.starts_with('[')) return authority.substr(0, authority.find(']') + 1);
    std::string_view host = authority.substr(0, authority.find(':'));
    if (host.ends_with('.')) host.remove_suffix(1);
    return host;
}

std::string_view reason_phrase(unsigned status) {
    namespace beast = boost::beast::http;
    const beast::status known = beast::int_to_status(status);
    return known == beast::status::unknown ? std::string_view()
                                           : std::string_view(beast::obsolete_reason(known));
}

std::optional<std::uint64_t> forwards_left(const Head& request) {
    const auto count = request.fields.find(Token::max_forwards);
    if (!count || (request.method != "OPTIONS" && request.method != "TRACE")) return std::nullopt;
    return whole_number(*count);
}

}  // namespace stopbank::http
