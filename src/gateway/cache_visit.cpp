#include "gateway/cache_visit.hpp"

#include "gateway/cache_rules.hpp"

namespace stopbank::gateway {

std::optional<ReplyCache::Copy> CacheVisit::last_good(TimePoint now) const {
    auto copy = cache_.find(key_, request_);
    if (copy && now >= std::min(copy->usable_until, copy->made_at + settings_.max_age)) copy.reset();
    return copy;
}

void CacheVisit::on_head(const http::Head& reply, TimePoint now) {
    const CacheVerdict verdict = judge_reply(request_, reply, settings_);
    if (verdict.action == CacheVerdict::Action::drop) cache_.drop(key_);
    if (verdict.action != CacheVerdict::Action::keep) return;
    recording_ = std::make_shared<KeptReply>(reply);
    if (reply.has_body) recording_->body.reserve(reply.content_length.value_or(0));
    const TimePoint made_at = now - verdict.age;
    copy_ = {.variant = variant_of(request_, reply),
             .made_at = made_at,
             .usable_until = made_at + verdict.usable_for};
}

void CacheVisit::on_body(std::string_view bytes) {
    if (!recording_) return;
    if (recording_->body.size() + bytes.size() <= settings_.max_reply_bytes) {
        recording_->body += bytes;
    } else {
        recording_.reset();
        cache_.drop(key_);
    }
}

void CacheVisit::on_end() {
    if (!recording_) return;
    recording_->body.shrink_to_fit();
    copy_.reply = std::move(recording_);
    cache_.keep(key_, request_, std::move(copy_), settings_.max_bytes);
}

}  // namespace stopbank::gateway
