// TLS for listeners and for upstreams. The files are read and tried here, so that `check` finds their faults.

#include "net/tls.hpp"

#include <deque>
#include <filesystem>
#include <fstream>

#include "config/addresses.hpp"
#include "config/scalars.hpp"
#include "config/sections.hpp"
#include "net/spelling.hpp"

namespace stopbank::config {
namespace {

// Several times the bundle of every public authority.
constexpr std::uintmax_t max_file_bytes = std::uintmax_t{4} << 20U;

// Holds the text of the files of one `tls` mapping.
class Files {
public:
    std::optional<net::Pem> read(const std::optional<Value>& value) {
        if (!value) return std::nullopt;
        auto pem = value->as([&](std::string_view written) {
            const std::string path = value->reading().surroundings.resolve(parse::line(written));
            std::error_code error;
            std::ifstream file;
            if (std::filesystem::file_size(path, error) <= max_file_bytes) file.open(path);
            if (!file.is_open()) {
                throw BadValue(
                    "is not a readable file of at most 4MiB; a relative path starts at this file's folder");
            }
            const std::string& text =
                texts_.emplace_back(std::istreambuf_iterator<char>(file), std::istreambuf_iterator<char>());
            return net::Pem{value->written(), text};
        });
        whole_ = whole_ && pem;
        contents_ += value->key() + "\n" + std::string(pem ? pem->text : "");
        return pem;
    }

    // The key may be in the certificate's own file.
    std::optional<net::KeyPair> read_pair(const Mapping& mapping) {
        const auto chain = read(mapping.get("cert"));
        const auto key = read(mapping.get("key"));
        if (mapping.has("key") && !mapping.has("cert"))
            mapping.conflict({"key"}, "has no certificate; add cert: FILE");
        return chain ? std::optional(net::KeyPair{*chain, key.value_or(*chain)}) : std::nullopt;
    }

    template <class Settings>
    std::shared_ptr<const net::TlsContext> context(const Settings& settings, const Value& at) const {
        try {
            return whole_ && at.reading().survey == nullptr
                       ? std::make_shared<const net::TlsContext>(settings)
                       : nullptr;
        } catch (const std::runtime_error& error) {
            at.fault(error.what());
            return nullptr;
        }
    }

    [[nodiscard]] const std::string& contents() const { return contents_; }

private:
    std::deque<std::string> texts_;
    std::string contents_;
    bool whole_ = true;
};

}  // namespace

std::shared_ptr<const net::TlsContext> read_listener_tls(const Value& value) {
    const Mapping mapping(value);
    Files files;
    net::TlsContext::Server settings;
    if (const auto pair = files.read_pair(mapping)) settings.certificates.push_back(*pair);
    if (const auto list = mapping.get("certificates")) {
        for (const Value& item : list->some_items(1000)) {
            const Mapping entry(item);
            if (!entry.require("cert", "FILE")) continue;
            if (const auto pair = files.read_pair(entry)) settings.certificates.push_back(*pair);
        }
    }
    settings.client_authorities = files.read(mapping.get("client_ca"));
    mapping.read("client_cert", settings.client_certificate_optional,
                 parse::one_of<bool>({{"required", false}, {"optional", true}}));
    if (mapping.has("client_cert") && !mapping.has("client_ca")) {
        mapping.conflict({"client_cert"}, "has nothing to check certificates against; add client_ca: FILE");
    }
    if (!mapping.has("cert") && !mapping.has("key") && !mapping.has("certificates")) {
        mapping.conflict({"cert", "key", "certificates"}, "has no certificate; add cert: FILE and key: FILE");
    }
    return settings.certificates.empty() ? nullptr : files.context(settings, value);
}

std::optional<UpstreamTls> read_upstream_tls(const Value& upstream, const std::optional<Value>& value,
                                             bool implied, Declared& declared) {
    Files files;
    UpstreamTls tls;
    net::TlsContext::Client settings;
    if (value && value->is_mapping()) {
        const Mapping mapping(*value);
        settings.authorities = files.read(mapping.get("ca"));
        settings.certificate = files.read_pair(mapping);
        mapping.read("verify", settings.verify, parse::boolean);
        mapping.read("server_name", tls.server_name, [](std::string_view text) {
            const auto numeric = net::canonical_address(text);
            return numeric ? *numeric : parse::host_name(text);
        });
    } else if (!(value ? value->as(parse::boolean).value_or(implied) : implied)) {
        if (implied) value->fault("is off, but the endpoints are https:// URLs; remove it, or write http://");
        return std::nullopt;
    }
    tls.identity = files.contents() + (settings.verify ? "" : "unverified");
    // Loading the system's authorities is slow, so upstreams with the same settings share one context.
    auto& context = declared.tls_contexts[tls.identity];
    if (!context) context = files.context(settings, value.value_or(upstream));
    tls.context = context;
    return tls;
}

}  // namespace stopbank::config
