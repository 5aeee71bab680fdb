// What a route may put between the caller and the exchange: authentication, and buffers.

#include "gateway/auth_check.hpp"
#include "gateway/exchange.hpp"
#include "gateway/grpc.hpp"
#include "gateway/request_buffer.hpp"
#include "gateway/response_buffer.hpp"

namespace stopbank::gateway {

void Exchange::authenticate(const ServedRoute& route) {
    // A request that is turned away is not counted against the tenant that it claims to be.
    if (!generation_->config().tenant_header.empty()) record_.tenant = {};
    auto& check = *new AuthCheck(shop_, generation_, route, record_, *caller_, *this, *this);
    caller_ = &check;
    check.start();
}

void Exchange::on_allowed(const http::Head& request) {
    authenticated_in_ = now() - record_.arrived_at;
    request_.assign(request);
    identify();
    escort_ != nullptr ? escort_->take_over(*this, {}) : admit();
}

void Exchange::on_denied(const KeptReply& reply) {
    if (!grpc_) return answer(shop_.composer.kept(reply), Outcome::refused);
    const Composer::Answer denial = shop_.composer.empty(200);
    denial.head.fields.add(http::Token::content_type, grpc::content_type);
    denial.head.fields.add(http::Token::grpc_status,
                           reply.head->status == 401 ? grpc::unauthenticated : grpc::permission_denied);
    answer(denial, Outcome::refused);
}

// Not through `refuse`, which would offer a fallback to a caller whom nobody has vouched for.
void Exchange::on_unchecked(const Refused& refused, std::string_view detail) {
    record_.note(refused);
    answer(shop_.composer.refusal(refused, detail, grpc_), Outcome::refused);
}

void Exchange::buffer_response() {
    caller_ = new ResponseBuffer(shop_, generation_, *record_.route, *caller_, *this);
}

void Exchange::buffer_request() {
    if (request_->content_length > record_.route->config->buffer.request)
        return refuse({Refusal::body_too_large});
    caller_ = new RequestBuffer(shop_, *generation_, *record_.route, *caller_, *this, *this);
    buffering_ = true;
    wait();
}

void Exchange::on_buffered(std::optional<std::uint64_t> length) {
    if (length) request_.set_content_length(*length);
}

void Exchange::on_unbufferable(std::string_view detail) {
    refuse({Refusal::overloaded, sometime_soon()}, detail);
}

}  // namespace stopbank::gateway
