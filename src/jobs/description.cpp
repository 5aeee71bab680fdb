#include "jobs/description.hpp"

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <fmt/chrono.h>

#include "gateway/escort.hpp"
#include "gateway/json_text.hpp"
#include "http/text.hpp"
#include "writes/stored.hpp"

namespace stopbank::jobs {
namespace {

namespace json = boost::json;
using gateway::as_utf8;

json::value time_of(store::Instant instant) {
    if (instant == 0) return nullptr;
    return json::string(fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(static_cast<std::time_t>(instant / 1000)),
                                    instant % 1000));
}

json::object common_part(const store::JobView& job) {
    return {{"id", writes::to_hex(job.id)},
            {"state", name(shown_state(job.state))},
            {"attempts", job.attempts},
            {"status", job.status == 0 ? json::value() : json::value(job.status)},
            {"note", job.note.empty() ? json::value() : json::value(job.note)},
            {"accepted_at", time_of(job.created)},
            {"started_at", time_of(job.started)},
            {"ended_at", time_of(job.ended)}};
}

json::object operators_part(const store::JobView& job) {
    json::object object = common_part(job);
    object["route"] = job.route;
    object["request"] = as_utf8(job.summary);
    object["key"] = job.key_name;
    return object;
}

std::string text_of(const json::value& value) {
    return json::serialize(value) + "\n";
}

}  // namespace

store::JobState shown_state(store::JobState state) {
    using enum store::JobState;
    return state == delayed || state == held ? queued : state;
}

std::string describe_for_owner(const store::JobView& job) {
    json::object object = common_part(job);
    const writes::StoredReply reply = writes::unpack_reply(job.reply);
    if (!reply.whole) return text_of(object);
    json::object& result = object["result"].emplace_object();
    result["url"] = fmt::format("{}{}/result", gateway::Registrar::jobs_path, writes::to_hex(job.id));
    result["status"] = reply.head.status;
    // What is not text can be had only from the URL.
    result["body"] = as_utf8(reply.body) == reply.body ? json::value(reply.body) : json::value();
    json::object& headers = result["headers"].emplace_object();
    for (const http::Field& field : reply.head.fields) {
        // A script that may read this must not learn a cookie that was meant to be hidden from it.
        if (field.token == http::Token::set_cookie) continue;
        std::string name(field.name);
        std::ranges::transform(name, name.begin(), http::lower);
        headers[name] = as_utf8(*reply.head.fields.combined(name));
    }
    return text_of(object);
}

std::string describe_for_operator(const store::JobView& job) {
    return text_of(operators_part(job));
}

std::string describe_for_operator(std::span<const store::JobView> jobs, bool more) {
    json::array list;
    for (const store::JobView& job : jobs) list.push_back(operators_part(job));
    return text_of({{"jobs", std::move(list)}, {"more", more}});
}

std::string describe_for_operator(std::span<const store::UnknownKey> keys, bool more) {
    json::array list;
    for (const store::UnknownKey& key : keys) {
        list.push_back({{"id", writes::to_hex(key.id)},
                        {"route", key.route},
                        {"key", key.name},
                        {"request", as_utf8(key.summary)},
                        {"sent_at", time_of(key.created)}});
    }
    return text_of({{"keys", std::move(list)}, {"more", more}});
}

}  // namespace stopbank::jobs
