#pragma once

// A write with an Idempotency-Key.
//
// It is forwarded only after its claim on the key has been committed. From then on, the claim is ended
// exactly once, by whatever is learned last: a reply, a late reply, the certainty that nothing was done, or
// nothing. If the process dies first, recovery ends it as unknown. The caller's answer is held back until
// that end is committed, so that a repeat which follows at once finds it.

#include "writes/intake.hpp"
#include "writes/keying.hpp"

namespace stopbank::writes {

class KeyedWrite final : public Intake {
public:
    KeyedWrite(Means& means, const Arrival& arrival, Keying keying);

private:
    enum class Stage : std::uint8_t {
        unclaimed,
        forwarded,
        listening,  // for a late reply; the caller has been answered
        ended,
    };

    void screen(const gateway::Leg& leg) override;
    void on_request() override;
    void on_finding(store::Commit commit, const store::KeyFinding& finding);
    void forward();
    void on_time() override;

    void send_head(const http::Head& head) override;
    void send_body(std::string_view bytes) override;
    void send_end(const http::Fields& trailers) override;
    void reset() override;
    [[nodiscard]] bool congested() const override { return !held_ && Intake::congested(); }
    void on_broken(http::Breakage breakage) override;
    void release_answer();

    void on_finish(const gateway::Record& record) override;
    void on_vigil_over(const gateway::Vigil& vigil);
    void end_unexecuted();
    void end_with(const http::Head& head, const gateway::KeptReply& rest);
    void end(store::KeyEnd how, std::string reply = {});

    Keying keying_;
    store::Claim claim_;
    const std::size_t max_reply_bytes_;
    const bool shared_;
    const bool deduplicated_;  // by the upstream
    Stage stage_ = Stage::unclaimed;
    std::optional<Refused> barred_;  // it may get a stored answer, but cannot be forwarded
    bool retaken_ = false;           // an earlier request with this key may have been executed
    std::uint32_t unanswered_ = 0;
    std::unique_ptr<gateway::KeptReply> held_;
    bool held_is_cut_ = false;
};

}  // namespace stopbank::writes
