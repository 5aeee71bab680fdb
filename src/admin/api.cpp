#include "admin/api.hpp"

#include <openssl/crypto.h>

#include <ranges>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <fmt/format.h>

#include "admin/assets.hpp"
#include "admin/fleet_pages.hpp"
#include "admin/pages.hpp"
#include "admin/records.hpp"
#include "gateway/json_text.hpp"
#include "gateway/path_readings.hpp"
#include "http/text.hpp"
#include "http/values.hpp"
#include "net/address.hpp"

namespace stopbank::admin {
namespace {

namespace json = boost::json;

constexpr std::string_view plain_text = "text/plain; charset=utf-8";
constexpr std::string_view flag_prefix = "/flags/";

Response with_json(const json::value& value) {
    return {.body = json::serialize(value) + "\n"};
}

bool shows_token(const http::Head& head, std::string_view token) {
    std::string_view shown = head.fields.find(http::Token::authorization).value_or("");
    const bool bearer = http::same_text(http::take_until(shown, ' '), "Bearer");
    return bearer && shown.size() == token.size() &&
           CRYPTO_memcmp(shown.data(), token.data(), token.size()) == 0;
}

const Asset* asset_at(std::string_view path) {
    const auto found = std::ranges::find(assets(), path, &Asset::path);
    return found == assets().end() ? nullptr : &*found;
}

// The scheme is https behind a proxy that adds TLS.
bool from_another_page(const http::Head& head) {
    const auto origin = head.fields.find("Origin");
    const std::string_view site = head.fields.find("Sec-Fetch-Site").value_or("none");
    return (origin && *origin != fmt::format("http://{}", head.authority) &&
            *origin != fmt::format("https://{}", head.authority)) ||
           (site != "none" && site != "same-origin");
}

// A page from elsewhere can aim a browser at this port, either openly or under a name that it makes resolve
// here.
std::optional<Response> denial(const http::Head& head, const Access& access) {
    // The dashboard's files hold no data: a link may lead to them, and they ask for the token themselves.
    const bool dashboard = asset_at(head.path()) != nullptr;
    if (from_another_page(head) && !(dashboard && head.fields.find("Sec-Fetch-Dest") == "document")) {
        return problem(403, "requests from other web pages are not accepted");
    }
    if (!access.token.empty() && (dashboard || shows_token(head, access.token))) return std::nullopt;

    const std::string_view host = http::host_of(head.authority);
    const bool local_name =
        host.empty() || http::same_text(host, "localhost") || net::Address::parse(fmt::format("{}:0", host));
    if (access.loopback && !local_name) return problem(403, "call this port by its address, or as localhost");

    const std::string_view path = head.path();
    if (access.token.empty() || path == "/healthz" || path == "/readyz" || path == "/metrics")
        return std::nullopt;
    Response response = problem(401, "send the admin token as `Authorization: Bearer TOKEN`");
    response.fields.push_back({"WWW-Authenticate", "Bearer"});
    return response;
}

Response flag(const Request& request, Controls& controls) {
    const std::string name = gateway::percent_decoded(request.head.path().substr(flag_prefix.size()));
    const std::string_view method = request.head.method;
    const auto flags = controls.view().flags;
    const auto known = flags.find(name);
    if (known == flags.end()) {
        const auto names = std::views::keys(flags);
        return problem(404, fmt::format("there is no flag `{}`; the file declares: {}", name,
                                        names.empty() ? "none" : fmt::to_string(fmt::join(names, ", "))));
    }
    if (request.head.is_read()) return with_json({{"name", name}, {"enabled", known->second}});
    if (method != "POST" && method != "PUT" && method != "DELETE") return only("GET, POST, PUT, DELETE");

    std::optional<bool> enabled;
    if (method != "DELETE") {
        json::error_code error;
        const json::value body = json::parse(request.body, error);
        const json::value* stated = body.find_pointer("/enabled", error);
        if (stated == nullptr || !stated->is_bool()) {
            return problem(400, R"(the body must be {"enabled": true} or {"enabled": false})");
        }
        enabled = stated->get_bool();
    }
    const FlagChange change = controls.set_flag(name, enabled, request.client);
    json::object answer{{"name", name}, {"enabled", change.enabled}};
    if (!change.store_error.empty())
        answer["warning"] = "in force, but not stored: " + gateway::as_utf8(change.store_error);
    return with_json(answer);
}

Response history(std::string_view target, const Controls& controls, Recent& recent) {
    http::take_until(target, '?');
    Scope scope;
    if (!target.empty()) {
        const std::string_view kind = http::take_until(target, '=');
        if (kind != "route" && kind != "upstream")
            return problem(400, "the query is route=NAME or upstream=NAME");
        scope = {kind == "route" ? Scope::Kind::route : Scope::Kind::upstream,
                 gateway::percent_decoded(target)};
    }
    const View view = controls.view();
    if (!exists(*view.generation, scope))
        return problem(404, fmt::format("nothing is named `{}`", scope.name));
    return {.body = history_json(view, recent, scope)};
}

std::optional<Response> page(const http::Head& head, const Controls& controls, Recent& recent) {
    const std::string_view path = head.path();
    if (const Asset* asset = asset_at(path)) return Response{200, asset->type, std::string(asset->bytes)};
    if (path == "/history") return history(head.target, controls, recent);
    if (path == "/healthz") return Response{200, plain_text, "ok\n"};
    if (path == "/readyz") {
        const std::string reason = controls.unready_reason();
        return reason.empty() ? Response{200, plain_text, "ready\n"}
                              : Response{503, plain_text, reason + "\n"};
    }
    if (path == "/status") return Response{.body = status_json(controls.view(), recent)};
    if (path == "/metrics")
        return Response{200, "text/plain; version=0.0.4; charset=utf-8",
                        metrics_text(controls.view(), recent)};
    if (path == "/flags") {
        json::object flags;
        for (const auto& [name, enabled] : controls.view().flags) flags[name] = enabled;
        return with_json(flags);
    }
    return std::nullopt;
}

}  // namespace

Response problem(unsigned status, std::string_view detail) {
    Response response = with_json(
        {{"title", http::reason_phrase(status)}, {"status", status}, {"detail", gateway::as_utf8(detail)}});
    response.status = status;
    response.type = "application/problem+json";
    return response;
}

Response only(std::string_view methods) {
    Response response = problem(405, fmt::format("this resource takes {}", methods));
    response.fields.push_back({"Allow", methods});
    return response;
}

void handle(const Request& request, const Access& access, Controls& controls, Recent& recent,
            const Respond& respond) {
    if (const auto denied = denial(request.head, access)) return respond(*denied);
    const std::string_view path = request.head.path();
    if (path.starts_with(flag_prefix)) return respond(flag(request, controls));
    if (names_records(path)) return handle_records(request, controls.view().desk, respond);
    if (path.starts_with(replica_prefix))
        return request.head.method == "DELETE" ? forget_replica(request, controls, respond)
                                               : respond(only("DELETE"));
    if (path == "/reload") {
        if (request.head.method != "POST") return respond(only("POST"));
        return controls.reload([respond, &controls](const std::string& faults) {
            respond(faults.empty() ? with_json({{"generation", controls.view().generation->number()}})
                                   : problem(400, faults));
        });
    }
    if (const auto found = page(request.head, controls, recent))
        return request.head.is_read() ? respond(*found) : respond(only("GET"));
    respond(problem(404,
                    "the admin port has /, /healthz, /readyz, /status, /history, /metrics, /flags, /jobs, "
                    "/keys and /reload"));
}

}  // namespace stopbank::admin
