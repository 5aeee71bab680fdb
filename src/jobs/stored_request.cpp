#include "jobs/stored_request.hpp"

#include "net/tls.hpp"

namespace stopbank::jobs {

std::string pack_request(const http::Head& head, std::string_view body, const http::Fields& trailers,
                         const http::Caller& caller, std::string_view tenant) {
    writes::Packer packer;
    packer.add(caller.address).add(caller.secure ? "secure" : "").add(tenant);
    const net::PeerCertificate certificate =
        caller.certificate ? *caller.certificate : net::PeerCertificate();
    packer.add(certificate.fingerprint).add(certificate.subject);
    return std::move(packer.add(head, body, trailers).bytes);
}

StoredRequest unpack_request(std::string_view bytes) {
    writes::Unpacker unpacker(bytes);
    http::Caller caller;
    caller.address = unpacker.text();
    caller.secure = !unpacker.text().empty();
    const std::string_view tenant = unpacker.text();
    net::PeerCertificate certificate{std::string(unpacker.text()), std::string(unpacker.text())};
    if (!certificate.fingerprint.empty())
        caller.certificate = std::make_shared<net::PeerCertificate>(std::move(certificate));
    return {unpacker.message(), std::move(caller), tenant};
}

}  // namespace stopbank::jobs
