#pragma once

// GETs to one registry, one at a time. A request goes to that registry and nowhere else: no proxy is used and
// no redirect followed. Its host is resolved as an endpoint's is, and the last addresses outlast a DNS
// failure. Callbacks run from the reactor, and may begin the next request.

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "discovery/reactor.hpp"
#include "discovery/resolution.hpp"
#include "discovery/source.hpp"

namespace stopbank::discovery {

// For a path segment or a query's value.
[[nodiscard]] std::string percent_encode(std::string_view text);

class RegistryClient {
public:
    struct Request {
        std::string target;  // appended to the base URL
        std::string token;   // none is sent when empty
        std::string token_prefix = "Authorization: Bearer ";
        Duration hold{};  // how long the registry may take on purpose
        // When set, it is given the body of a 200 as that arrives, and erases what it has used.
        std::function<void(std::string& body)> on_body;
        std::function<void(long status, std::string& body)> on_reply;
    };

    // `on_failure` ends a request that got no whole reply, or whose callback threw BadReply. It is given the
    // cause, after the registry's `name` and address.
    RegistryClient(const SourceContext& context, std::string name, std::string base_url, std::string ca_file,
                   std::function<void(std::string)> on_failure);
    ~RegistryClient();
    RegistryClient(const RegistryClient&) = delete;
    RegistryClient& operator=(const RegistryClient&) = delete;

    // Abandons the request under way, if any.
    void get(Request request);
    void abandon();

    // A field of the reply, during `on_reply`; empty when absent.
    [[nodiscard]] std::string field(const char* name) const;

    // The error for a status that the source has no use for. `access_hint` explains a 401 or 403.
    [[nodiscard]] static BadReply unexpected(long status, std::string_view access_hint);

private:
    struct Transfer;

    void resolve();
    void take_addresses(const Resolution& resolution);
    void send();
    void stream();
    void finish(CURLcode result);
    void guarded(const std::function<void(Transfer&)>& step);

    Reactor& reactor_;
    Resolver& resolver_;
    std::string name_;
    std::string base_url_;
    std::string ca_file_;
    std::function<void(std::string)> on_failure_;
    std::string host_;  // empty when the URL is not valid
    std::string port_;
    std::string addresses_;  // of a named host, as CURLOPT_RESOLVE lists them
    TimePoint addresses_expire_;
    std::shared_ptr<Transfer> transfer_;
    Timer start_;
    Timer body_arrived_;
};

}  // namespace stopbank::discovery
