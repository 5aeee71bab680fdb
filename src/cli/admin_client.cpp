#include "cli/admin_client.hpp"

#include <memory>

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/url/encode.hpp>
#include <boost/url/rfc/unreserved_chars.hpp>
#include <curl/curl.h>
#include <fmt/core.h>

namespace stopbank::cli {

boost::json::value call_admin(const AdminArguments& admin, const char* method, const std::string& path,
                              const std::string& body) {
    constexpr long timeout_seconds = 60;
    const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
    std::string reply;
    const curl_write_callback gather = [](char* bytes, std::size_t /*one*/, std::size_t size, void* text) {
        static_cast<std::string*>(text)->append(bytes, size);
        return size;
    };
    curl_easy_setopt(curl.get(), CURLOPT_URL, (admin.address + path).c_str());
    curl_easy_setopt(curl.get(), CURLOPT_PROXY, "");
    curl_easy_setopt(curl.get(), CURLOPT_TIMEOUT, timeout_seconds);
    curl_easy_setopt(curl.get(), CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(curl.get(), CURLOPT_WRITEFUNCTION, gather);
    curl_easy_setopt(curl.get(), CURLOPT_WRITEDATA, &reply);
    if (!body.empty()) curl_easy_setopt(curl.get(), CURLOPT_POSTFIELDS, body.c_str());
    if (!admin.token.empty()) {
        curl_easy_setopt(curl.get(), CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(curl.get(), CURLOPT_XOAUTH2_BEARER, admin.token.c_str());
    }
    if (const CURLcode result = curl_easy_perform(curl.get()); result != CURLE_OK) {
        throw std::runtime_error(
            fmt::format("cannot reach the admin port at {}: {}; give its address with --admin", admin.address,
                        curl_easy_strerror(result)));
    }

    long status = 0;
    curl_easy_getinfo(curl.get(), CURLINFO_RESPONSE_CODE, &status);
    boost::json::error_code error;
    boost::json::value answer = boost::json::parse(reply, error);
    if (status == 200 && !error) return answer;
    if (status == 401) throw std::runtime_error("the admin port needs its token; give it with --token");
    const boost::json::value* detail = answer.find_pointer("/detail", error);
    if (detail != nullptr && detail->is_string()) throw std::runtime_error(detail->get_string().c_str());
    throw std::runtime_error(
        fmt::format("{} answered {}, and is not Stopbank's admin port", admin.address, status));
}

std::string text(const boost::json::value& value) {
    if (value.is_null()) return "-";
    if (value.is_bool()) return value.get_bool() ? "on" : "off";
    return value.is_string() ? value.get_string().c_str() : boost::json::serialize(value);
}

int print_json(const boost::json::value& value) {
    fmt::print("{}\n", boost::json::serialize(value));
    return 0;
}

std::string path_segment(std::string_view text) {
    return boost::urls::encode(text, boost::urls::unreserved_chars);
}

}  // namespace stopbank::cli
