#include "demo/callers.hpp"

namespace stopbank::demo {
namespace {

constexpr Duration keep_alive = std::chrono::seconds(5);

Result result_of(const http::Head& head) {
    if (head.fields.has(http::Token::stopbank_fallback)) return Result::cached;
    if (head.fields.has(http::Token::stopbank_refusal)) return Result::refused;
    return head.status == 200 ? Result::answered : Result::failed;
}

}  // namespace

// It retires itself when it has its result.
class Callers::Call final : public net::Retirable, private http::Stream::Listener {
public:
    Call(Callers& callers, const Errand& errand, std::string_view tenant, Tally& tally)
        : callers_(callers),
          errand_(errand),
          tenant_(tenant),
          tally_(tally),
          began_at_(callers.loop_.now()),
          timer_(callers.loop_, [this] { give_up(); }),
          stream_(callers.origins_[callers.calls_++ % callers.origins_.size()]->open(*this, http::Reuse::any,
                                                                                     keep_alive)) {
        timer_.set(began_at_ + patience);
        if (!stream_.congested()) on_writable();
    }

private:
    void on_writable() override {
        if (std::exchange(sent_, true)) return;
        http::Head head{.method = errand_.method, .target = errand_.target, .authority = "shop.example"};
        head.fields.add("X-Tenant", tenant_);
        stream_.send_head(head);
        stream_.send_end({});
    }

    void on_head(http::Head& head) override { result_ = result_of(head); }
    void on_body(std::string_view /*bytes*/) override {}
    void on_end(const http::Fields& /*trailers*/) override { end(result_); }
    void on_fault(const http::Fault& /*fault*/) override { end(Result::failed); }

    void on_broken(http::Breakage breakage) override {
        callers_.ran_short_ |= breakage == http::Breakage::shortage;
        end(Result::failed);
    }

    void give_up() {
        stream_.reset();
        end(Result::timed_out);
    }

    void end(Result result) {
        timer_.cancel();
        // On a starved machine, a late reply can be read before its timer has run.
        const Duration latency = callers_.loop_.now() - began_at_;
        tally_.add(latency > patience ? Result::timed_out : result, latency);
        callers_.loop_.retire(std::unique_ptr<Call>(this));
    }

    Callers& callers_;
    Errand errand_;
    std::string_view tenant_;
    Tally& tally_;
    TimePoint began_at_;
    bool sent_ = false;
    Result result_ = Result::failed;
    net::Timer timer_;
    http::Stream& stream_;
};

Callers::Callers(net::Loop& loop, const std::vector<net::Address>& servers) : loop_(loop), client_(loop) {
    for (const net::Address& server : servers)
        origins_.push_back(std::make_shared<http::Origin>(client_, server));
}

void Callers::call(const Errand& errand, std::string_view tenant, Tally& tally) {
    new Call(*this, errand, tenant, tally);
}

}  // namespace stopbank::demo
