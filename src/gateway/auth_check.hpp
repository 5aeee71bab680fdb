#pragma once

// Holds a request back, with its body unread, while the route's authentication service is asked about it.
// Only a whole 2xx reply of the service's own lets it through. The exchange hears at most one verdict.

#include "gateway/errand.hpp"
#include "gateway/stream_filter.hpp"

namespace stopbank::gateway {

class AuthCheck final : public StreamFilter {
public:
    AuthCheck(Workshop& shop, PinnedGeneration generation, const ServedRoute& route, const Record& record,
              http::ServerStream& inner, Listener& listener, Exchange& exchange);
    // A refusal may come before it returns.
    void start();

private:
    void compose_question();
    void on_result(const Errand::Result& result);
    void allow(const http::Head& reply);
    void on_overdue();
    void on_end(const http::Fields& trailers) override;
    void on_over() override;

    Workshop& shop_;
    PinnedGeneration generation_;
    const ServedRoute& route_;
    const config::Auth& auth_;
    std::string client_;
    http::Caller caller_;
    Exchange& exchange_;
    http::OwnedHead request_;  // without what it claims in the copied headers
    http::Head question_;
    Errand errand_;
    net::Timer timer_;
    bool asking_ = true;
    std::unique_ptr<http::OwnedHead> early_trailers_;  // the request ended before the verdict
};

// Without the fields that only the authentication service may give, in any spelling.
http::Fields without_claims(const http::Fields& fields, const config::Auth& auth);

}  // namespace stopbank::gateway
