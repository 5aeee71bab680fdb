#include "writes/keying.hpp"

#include <fmt/format.h>

#include "http/text.hpp"
#include "http/values.hpp"
#include "writes/stored.hpp"

namespace stopbank::writes {
namespace {

// Any real name fits. PostgreSQL fails the whole transaction on an index entry of a few kilobytes.
constexpr std::size_t longest_indexed_host = 255;

using http::Token;

constexpr std::size_t longest_key = 255;  // as at Stripe, whose keys most clients are made for
constexpr std::size_t longest_summary = 200;

std::optional<std::string> unquoted(std::string_view inside) {
    std::string text;
    for (std::size_t at = 0; at < inside.size(); ++at) {
        if (inside[at] == '"') return std::nullopt;
        if (inside[at] == '\\' && (++at == inside.size() || (inside[at] != '"' && inside[at] != '\\'))) {
            return std::nullopt;
        }
        text += inside[at];
    }
    return text;
}

Keying refused(Refusal reason, std::string detail) {
    return {.refusal = reason, .detail = std::move(detail)};
}

// With no word on whose requests these are, the usual credentials keep one caller from another's job.
std::optional<std::string> owner_of(const http::Head& head, const config::Route& route) {
    if (route.idempotency) return credentials_in(head, route.idempotency->per);
    if (!route.jobs->per.empty()) return credentials_in(head, route.jobs->per);
    return fmt::format("{}\n{}", head.fields.combined("Authorization").value_or(""),
                       head.fields.combined("Cookie").value_or(""));
}

}  // namespace

std::optional<std::string> parse_key(std::string_view written) {
    const bool quoted = written.size() >= 2 && written.starts_with('"') && written.ends_with('"');
    auto key = quoted ? unquoted(written.substr(1, written.size() - 2)) : std::string(written);
    const auto printable = [](char byte) { return byte >= ' ' && byte <= '~'; };
    if (!key || key->empty() || key->size() > longest_key || !std::ranges::all_of(*key, printable))
        return std::nullopt;
    return key;
}

std::optional<std::string> credentials_in(const http::Head& head, std::span<const std::string> fields) {
    // In order of name, so that rearranging `per` changes nobody's identity.
    std::vector<std::string> lines;
    for (const std::string& field : fields) {
        const auto value = head.fields.combined(field);
        if (!value || value->empty()) return std::nullopt;
        std::string& line = lines.emplace_back(field);
        std::ranges::transform(line, line.begin(), http::lower);
        line.append(":").append(*value);
    }
    std::ranges::sort(lines);
    return fmt::to_string(fmt::join(lines, "\n"));
}

std::string host_name_of(const http::Head& head) {
    std::string host(http::host_of(head.authority));
    std::ranges::transform(host, host.begin(), http::lower);
    return host;
}

std::string summary_of(const http::Head& head) {
    return fmt::format("{} {}", head.method, head.path()).substr(0, longest_summary);
}

Keying keying_of(const gateway::Registrar::Arrival& arrival) {
    const http::Head& head = *arrival.record.request;
    const config::Route& route = *arrival.record.route->config;
    const auto written = head.fields.find(Token::idempotency_key);
    if (!written) {
        const bool required = route.idempotency && route.idempotency->required && !head.is_safe();
        return required ? refused(Refusal::key_required, "") : Keying();
    }
    if (written->empty()) return refused(Refusal::key_required, "the Idempotency-Key is empty");
    if (std::ranges::count(head.fields, Token::idempotency_key, &http::Field::token) > 1) {
        return refused(Refusal::bad_request, "there is more than one Idempotency-Key");
    }
    auto name = parse_key(*written);
    if (!name)
        return refused(Refusal::bad_request, "an Idempotency-Key is 1 to 255 printable ASCII characters");
    auto credentials = owner_of(head, route);
    if (!credentials) {
        return refused(
            Refusal::key_required,
            fmt::format("a request with a key must say whose it is, with {}",
                        fmt::join(route.idempotency ? route.idempotency->per : route.jobs->per, " and ")));
    }

    // An address is no identity: a caller that tries again may have a new one.
    const std::string_view tenant =
        arrival.record.tenant == arrival.record.client ? "" : arrival.record.tenant;
    std::string host = host_name_of(head);
    store::Key key{.slot = digest({route.policy.name, *name}),
                   .name = std::move(*name),
                   .host = host.size() > longest_indexed_host ? digest({host}) : host,
                   .route = route.policy.name,
                   .summary = summary_of(head),
                   .keep = route.idempotency ? route.idempotency->keep : route.jobs->keep};
    key.owner_in =
        [host = std::move(host), tenant = std::string(tenant), credentials = std::move(*credentials),
         certificate = std::string(certificate_of(arrival.provenance, head))](std::string_view slot) {
            return digest({slot, host, tenant, certificate, credentials});
        };
    key.owner = key.owner_in(key.slot);
    return {.key = std::move(key)};
}

std::string payload_of(const http::Head& head, std::string_view body) {
    return digest({head.method, head.target, body});
}

}  // namespace stopbank::writes
