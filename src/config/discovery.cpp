// Where an upstream's endpoints come from.

#include <unistd.h>

#include <fmt/core.h>

#include "config/addresses.hpp"
#include "config/scalars.hpp"
#include "config/sections.hpp"

namespace stopbank::config {
namespace {

constexpr parse::Whole endpoint_weight{1, UINT16_MAX};  // the range of a weight in an SRV record

std::optional<StaticEndpoint> read_endpoint(const Value& value, const std::vector<Listener>& listeners) {
    const auto address = [&](std::string_view text) { return parse::endpoint(text, listeners); };
    if (!value.is_mapping()) return value.as(address);
    const Mapping mapping(value);
    std::optional<StaticEndpoint> endpoint;
    std::uint32_t weight = StaticEndpoint{}.weight;
    mapping.require("address", endpoint, address, "127.0.0.1:9001");
    mapping.read("weight", weight, endpoint_weight);
    if (endpoint) endpoint->weight = weight;
    return endpoint;
}

StaticSource read_endpoints(const Value& list, const std::vector<Listener>& listeners) {
    StaticSource source;
    std::map<std::string, std::uint32_t> lines;
    for (const Value& item : list.some_items()) {
        const auto endpoint = read_endpoint(item, listeners);
        if (!endpoint) continue;
        const auto [first, is_new] = lines.emplace(endpoint->address.text(), item.line());
        if (!is_new) {
            item.fault(fmt::format("repeats the endpoint on line {}; list it once, and give it a weight",
                                   first->second));
        }
        source.endpoints.push_back(*endpoint);
    }
    return source;
}

void read_path(const Mapping& owner, std::string_view key, std::string& path) {
    const auto value = owner.get(key);
    if (!value) return;
    value->read(path, [&](std::string_view text) {
        std::string resolved = value->reading().surroundings.resolve(parse::line(text));
        if (access(resolved.c_str(), R_OK) != 0) {
            throw BadValue("is not a readable file; a relative path starts at this file's folder");
        }
        return resolved;
    });
}

ConsulSource read_consul(const Mapping& mapping) {
    ConsulSource consul;
    mapping.read("url", consul.url, parse::registry_url);
    mapping.require("service", consul.service, parse::line, "accounts");
    mapping.read("token", consul.token, parse::header_value);
    mapping.read("tag", consul.tag, parse::line);
    mapping.read("datacenter", consul.datacenter, parse::line);
    read_path(mapping, "ca_file", consul.ca_file);
    return consul;
}

EurekaSource read_eureka(const Mapping& mapping) {
    constexpr std::string_view apps = "/apps";
    EurekaSource eureka;
    mapping.require("url", eureka.url, parse::registry_url, "http://eureka.internal:8761/eureka");
    if (eureka.url.ends_with(apps) && !eureka.url.ends_with("//apps")) {
        eureka.url.resize(eureka.url.size() - apps.size());
    }
    mapping.require("app", eureka.app, parse::line, "ACCOUNTS");
    read_path(mapping, "ca_file", eureka.ca_file);
    return eureka;
}

std::string kubernetes_name(std::string_view written) {
    std::string name = parse::line(written);
    if (!is_word(name, "-") || name != lower(name)) {
        throw BadValue("is not a Kubernetes name; use lower-case letters, digits and \"-\", with no domain");
    }
    return name;
}

KubernetesSource read_kubernetes(const Mapping& mapping) {
    KubernetesSource kubernetes;
    mapping.require("service", kubernetes.service, kubernetes_name, "accounts");
    mapping.read("namespace", kubernetes.namespace_name, kubernetes_name);
    mapping.read("port", kubernetes.port, [](std::string_view text) {
        return is_number(text) ? std::to_string(parse::Whole{1, UINT16_MAX}(text)) : kubernetes_name(text);
    });
    mapping.read("url", kubernetes.url, parse::registry_url);
    read_path(mapping, "token_file", kubernetes.token_file);
    read_path(mapping, "ca_file", kubernetes.ca_file);
    return kubernetes;
}

void read_source(const Mapping& mapping, Discovery& discovery) {
    int sources = 0;
    const auto source = [&](std::string_view key) {
        auto value = mapping.get(key);
        if (value && ++sources > 1) value->key_fault("is a second source of endpoints; keep one of them");
        return value;
    };
    if (const auto dns = source("dns")) {
        dns->read(discovery.source, [](const auto& text) { return DnsSource{parse::host_and_port(text)}; });
    }
    if (const auto srv = source("srv")) {
        srv->read(discovery.source, [](const auto& text) { return SrvSource{parse::host_name(text)}; });
    }
    if (const auto consul = source("consul")) discovery.source = read_consul(Mapping(*consul));
    if (const auto eureka = source("eureka")) discovery.source = read_eureka(Mapping(*eureka));
    if (const auto kubernetes = source("kubernetes"))
        discovery.source = read_kubernetes(Mapping(*kubernetes));
    if (sources == 0) {
        mapping.conflict({"dns", "srv", "consul", "eureka", "kubernetes"},
                         "names no source; add one of dns, srv, consul, eureka and kubernetes");
    }
    mapping.read("refresh", discovery.refresh, parse::timeout);
    mapping.read("empty_grace", discovery.empty_grace, parse::duration);
}

}  // namespace

Discovery read_discovery(const Mapping& upstream, const std::vector<Listener>& listeners) {
    Discovery discovery;
    const auto endpoints = upstream.get("endpoints");
    const auto source = upstream.get("discovery");
    if (endpoints) discovery.source = read_endpoints(*endpoints, listeners);
    if (source) read_source(Mapping(*source), discovery);
    if (endpoints.has_value() == source.has_value()) {
        upstream.conflict(
            {"discovery", "endpoints"},
            source ? "cannot be combined with endpoints; keep one of them"
                   : "has no endpoints; add them, as in endpoints: [127.0.0.1:9001], or a discovery");
    }
    upstream.read_list("resolvers", discovery.resolvers, parse::resolver, short_list);
    return discovery;
}

}  // namespace stopbank::config
