#include "discovery/registry_client.hpp"

#include <algorithm>
#include <utility>

#include "discovery/pacing.hpp"
#include "discovery/resolver.hpp"
#include "discovery/room.hpp"
#include "net/spelling.hpp"

namespace stopbank::discovery {
namespace {

using namespace std::chrono_literals;

// After decompression. Consul spends 1 to 2 KiB on an instance, so this is room for some 40,000.
constexpr std::size_t max_body_bytes = std::size_t{64} << 20U;

constexpr Duration connect_timeout = 3s;  // room for one lost SYN
constexpr Duration reply_timeout = 15s;   // beyond the time for which the registry may hold a request

// With Linux's nine probes, a peer that vanished under a quiet watch is noticed in 23 s.
constexpr long keepalive_idle_seconds = 5;
constexpr long keepalive_interval_seconds = 2;

constexpr long status_ok = 200;

template <auto release>
struct Release {
    void operator()(auto* handle) const { release(handle); }
};
using Text = std::unique_ptr<char, Release<curl_free>>;
using Lines = std::unique_ptr<curl_slist, Release<curl_slist_free_all>>;

void append(Lines& lines, const std::string& line) {
    lines.reset(curl_slist_append(lines.release(), line.c_str()));
    if (!lines) throw std::bad_alloc();
}

std::string url_part(const std::string& url, CURLUPart part) {
    const std::unique_ptr<CURLU, Release<curl_url_cleanup>> parsed(curl_url());
    char* text = nullptr;
    if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return {};
    if (curl_url_get(parsed.get(), part, &text, CURLU_DEFAULT_PORT) != CURLUE_OK) return {};
    return Text(text).get();
}

long milliseconds(Duration duration) {
    return std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
}

}  // namespace

std::string percent_encode(std::string_view text) {
    if (text.empty()) return {};
    const Text encoded(curl_easy_escape(nullptr, text.data(), static_cast<int>(text.size())));
    if (!encoded) throw std::bad_alloc();
    return encoded.get();
}

struct RegistryClient::Transfer {
    Request request;
    Timer* body_arrived = nullptr;
    Lines fields;
    Lines addresses;
    std::unique_ptr<CURL, Release<curl_easy_cleanup>> handle;
    std::string body;
    const char* refusal = nullptr;  // why no more of it was taken

    // A setting that is refused may be a safeguard, so the request is not sent without it.
    void set(CURLoption option, auto value) {
        if (const CURLcode result = curl_easy_setopt(handle.get(), option, value); result != CURLE_OK) {
            throw BadReply(curl_easy_strerror(result));
        }
    }

    [[nodiscard]] long status() const {
        long status = 0;
        curl_easy_getinfo(handle.get(), CURLINFO_RESPONSE_CODE, &status);
        return status;
    }

    static std::size_t receive(const char* data, std::size_t /*one*/, std::size_t size, void* context) {
        auto& transfer = *static_cast<Transfer*>(context);
        const std::size_t total = transfer.body.size() + size;
        if (total > transfer.body.capacity() && !has_room(0, 2 * total)) transfer.refusal = no_room;
        if (total > max_body_bytes) transfer.refusal = "the reply is larger than 64 MiB";
        if (transfer.refusal != nullptr) return 0;
        transfer.body.append(data, size);
        // Not from here: libcurl may not be called back into.
        if (transfer.request.on_body) transfer.body_arrived->after({});
        return size;
    }
};

RegistryClient::RegistryClient(const SourceContext& context, std::string name, std::string base_url,
                               std::string ca_file, std::function<void(std::string)> on_failure)
    : reactor_(context.reactor),
      resolver_(context.resolver),
      name_(std::move(name)),
      base_url_(std::move(base_url)),
      ca_file_(std::move(ca_file)),
      on_failure_(std::move(on_failure)),
      host_(url_part(base_url_, CURLUPART_HOST)),
      port_(url_part(base_url_, CURLUPART_PORT)),
      start_(reactor_, [this] { guarded([this](Transfer&) { resolve(); }); }),
      body_arrived_(reactor_, [this] { stream(); }) {
    while (base_url_.ends_with('/')) base_url_.pop_back();
    // The URL itself is never shown, since it may hold a password.
    if (!host_.empty()) name_ += " at " + host_ + ":" + port_;
}

RegistryClient::~RegistryClient() {
    abandon();
}

void RegistryClient::get(Request request) {
    abandon();
    transfer_ = std::make_shared<Transfer>();
    transfer_->request = std::move(request);
    transfer_->body_arrived = &body_arrived_;
    start_.after({});
}

void RegistryClient::abandon() {
    start_.cancel();
    body_arrived_.cancel();
    if (transfer_) reactor_.remove_transfer(transfer_->handle.get());
    transfer_.reset();
}

std::string RegistryClient::field(const char* name) const {
    curl_header* found = nullptr;
    const auto result = curl_easy_header(transfer_->handle.get(), name, 0, CURLH_HEADER, -1, &found);
    return result == CURLHE_OK ? found->value : "";
}

BadReply RegistryClient::unexpected(long status, std::string_view access_hint) {
    std::string text = "status " + std::to_string(status);
    if (status / 100 == 3) text += ": redirects are not followed, so set `url` to the final address";
    if (status == 401 || status == 403) text.append(": ").append(access_hint);
    return BadReply{text};
}

void RegistryClient::resolve() {
    if (host_.empty()) throw BadReply("`url` is not a valid URL");
    if (host_.starts_with('[') || net::canonical_address(host_) || Reactor::now() < addresses_expire_) {
        send();
        return;
    }
    resolver_.find_addresses(host_, [this, wanted = std::weak_ptr(transfer_)](const Resolution& resolution) {
        if (wanted.expired()) return;
        guarded([&](Transfer&) {
            take_addresses(resolution);
            send();
        });
    });
}

void RegistryClient::take_addresses(const Resolution& resolution) {
    if (resolution.addresses.empty() && addresses_.empty()) {
        throw BadReply(resolution.error.empty() ? no_such_name : resolution.error);
    }
    addresses_expire_ = Reactor::now() + Polling::period_of(resolution.ttl);
    if (!resolution.addresses.empty()) addresses_.clear();
    for (const std::string& address : resolution.addresses) {
        if (!addresses_.empty()) addresses_ += ',';
        addresses_ += net::bracketed(address);
    }
}

void RegistryClient::send() {
    Transfer& transfer = *transfer_;
    const Request& request = transfer.request;
    if (!std::ranges::all_of(request.token, [](char c) { return c > ' ' && c <= '~'; })) {
        throw BadReply("the token holds a space or a character that cannot be sent");
    }
    append(transfer.fields, "Accept: application/json");
    if (!request.token.empty()) append(transfer.fields, request.token_prefix + request.token);
    if (!addresses_.empty()) append(transfer.addresses, host_ + ":" + port_ + ":" + addresses_);

    transfer.handle.reset(curl_easy_init());
    transfer.set(CURLOPT_URL, (base_url_ + request.target).c_str());
    transfer.set(CURLOPT_PROTOCOLS_STR, "http,https");
    transfer.set(CURLOPT_PROXY, "");
    transfer.set(CURLOPT_RESOLVE, transfer.addresses.get());
    transfer.set(CURLOPT_HTTPHEADER, transfer.fields.get());
    transfer.set(CURLOPT_USERAGENT, "stopbank");
    transfer.set(CURLOPT_ACCEPT_ENCODING, "gzip");
    // Under HTTP/2 a request that timed out would be retried on the same dead connection.
    transfer.set(CURLOPT_HTTP_VERSION, long{CURL_HTTP_VERSION_1_1});
    transfer.set(CURLOPT_NOSIGNAL, 1L);
    transfer.set(CURLOPT_CONNECTTIMEOUT_MS, milliseconds(connect_timeout));
    transfer.set(CURLOPT_TIMEOUT_MS, milliseconds(request.hold + reply_timeout));
    transfer.set(CURLOPT_TCP_KEEPALIVE, 1L);
    transfer.set(CURLOPT_TCP_KEEPIDLE, keepalive_idle_seconds);
    transfer.set(CURLOPT_TCP_KEEPINTVL, keepalive_interval_seconds);
    transfer.set(CURLOPT_WRITEFUNCTION, &Transfer::receive);
    transfer.set(CURLOPT_WRITEDATA, &transfer);
    if (!ca_file_.empty()) {
        transfer.set(CURLOPT_CAINFO, ca_file_.c_str());
        transfer.set(CURLOPT_CAPATH, nullptr);  // or the system's authorities would be trusted as well
    }
    reactor_.add_transfer(transfer.handle.get(), [this](CURLcode result) { finish(result); });
}

void RegistryClient::stream() {
    guarded([](Transfer& transfer) {
        if (transfer.status() == status_ok) transfer.request.on_body(transfer.body);
    });
}

void RegistryClient::finish(CURLcode result) {
    body_arrived_.cancel();
    guarded([&](Transfer& transfer) {
        if (transfer.refusal != nullptr) throw BadReply(transfer.refusal);
        if (result != CURLE_OK) throw BadReply(curl_easy_strerror(result));
        transfer.request.on_reply(transfer.status(), transfer.body);
        if (transfer_.get() == &transfer) abandon();
    });
}

void RegistryClient::guarded(const std::function<void(Transfer&)>& step) {
    const auto transfer = transfer_;  // the step may replace it
    try {
        step(*transfer);
    } catch (const BadReply& problem) {
        abandon();
        addresses_expire_ = {};  // the registry may have moved
        on_failure_(name_ + ": " + problem.what());
    }
}

}  // namespace stopbank::discovery
