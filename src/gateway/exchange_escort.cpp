// An exchange under an escort: a request that is stored before it is sent, or an errand.

#include "gateway/errand.hpp"
#include "gateway/exchange.hpp"
#include "gateway/grpc.hpp"

namespace stopbank::gateway {

void Exchange::run(Errand& errand, const PinnedGeneration& generation) {
    const Errand::Order& order = errand.order();
    begin(errand, generation);
    request_.assign(*order.head);
    grpc_ = grpc::is_call(*request_);
    record_.request = &*request_;
    record_.route = order.route;
    record_.tenant = order.tenant;
    adopt(errand);
    is_errand_ = true;
    order.leg != nullptr ? screen(*order.leg) : heed_flags();
}

// The escort's copy of the caller's identity lasts even if the caller leaves.
void Exchange::adopt(Escort& escort) {
    const bool tenant_is_client = record_.tenant.data() == record_.client.data();
    caller_ = escort_ = &escort;
    escort.set_listener(*this);
    provenance_ = provenance_of(escort.caller(), *request_, generation_->config().trusted_proxies);
    record_.client = provenance_.client;
    if (tenant_is_client) record_.tenant = record_.client;
}

bool Exchange::hand_over(const Leg& leg) {
    if (escort_ == nullptr) {
        Escort* escort =
            generation_->registrar()->escort_for({shop_, *caller_, *generation_, record_, provenance_});
        if (escort == nullptr) return false;
        adopt(*escort);
    }
    escort_->take_over(*this, leg);
    return true;
}

void Exchange::forward(std::string_view body, const http::Fields& trailers, Duration excused) {
    call_.excuse(excused);
    keep_for_resending(body);
    on_end(trailers);
}

void Exchange::send_now(Duration waited) {
    call_.excuse(waited);
    for (Attempt* attempt : attempts_) {
        if (attempt != nullptr && !attempt->sent() && !attempt->congested()) transmit(*attempt);
    }
    drive();
}

}  // namespace stopbank::gateway
