#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <array>

#include <fmt/format.h>

#include "net/tls.hpp"

namespace stopbank::net {

// How OpenSSL reaches the bytes that the session was given, and the buffer that it must fill.
struct TlsSession::Pipe {
    static int read(BIO* pipe, char* space, std::size_t size, std::size_t* count) {
        std::string_view& received = static_cast<TlsSession*>(BIO_get_data(pipe))->received_;
        received.empty() ? BIO_set_retry_read(pipe) : BIO_clear_retry_flags(pipe);
        *count = received.copy(space, size);
        received.remove_prefix(*count);
        return *count > 0 ? 1 : 0;
    }

    static int write(BIO* pipe, const char* bytes, std::size_t size, std::size_t* count) {
        static_cast<TlsSession*>(BIO_get_data(pipe))->wire_->append({bytes, size});
        *count = size;
        return 1;
    }

    static const BIO_METHOD* method() {
        static const BIO_METHOD* const made = [] {
            BIO_METHOD* method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "stopbank");
            BIO_meth_set_read_ex(method, read);
            BIO_meth_set_write_ex(method, write);
            BIO_meth_set_ctrl(
                method, [](BIO*, int command, long, void*) { return command == BIO_CTRL_FLUSH ? 1L : 0L; });
            return method;
        }();
        return made;
    }
};

TlsSession::TlsSession(std::shared_ptr<const TlsContext> context)
    : context_(std::move(context)), connection_(SSL_new(context_->context_.get()), SSL_free) {
    BIO* pipe = connection_ ? BIO_new(Pipe::method()) : nullptr;
    if (pipe == nullptr) throw std::bad_alloc();
    BIO_set_data(pipe, this);
    BIO_set_init(pipe, 1);
    SSL_set_bio(connection_.get(), pipe, pipe);
    SSL_set_app_data(connection_.get(), this);
    SSL_set_accept_state(connection_.get());
}

TlsSession::TlsSession(std::shared_ptr<const TlsContext> context, const Target& target)
    : TlsSession(std::move(context)) {
    SSL* connection = connection_.get();
    SSL_set_connect_state(connection);
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(connection), target.name.c_str()) != 1) {
        SSL_ctrl(connection, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name,
                 const_cast<char*>(target.name.c_str()));
        SSL_set_hostflags(connection, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
        if (target.name.empty() || SSL_set1_host(connection, target.name.c_str()) != 1)
            failure_ = "there is no name to verify";
    }
    const std::string_view protocol = target.http2 ? "\x02h2" : "\x08http/1.1";
    SSL_set_alpn_protos(connection, reinterpret_cast<const unsigned char*>(protocol.data()),
                        static_cast<unsigned int>(protocol.size()));
    ticket_ = &target.ticket;
    if (*ticket_) SSL_set_session(connection, ticket_->get());
    ERR_clear_error();
}

TlsSession::Input TlsSession::decrypt(std::string_view received, std::span<char> plain, Buffer& wire) {
    SSL* connection = connection_.get();
    received_ = received;
    wire_ = &wire;
    Input input;
    while (failure_ == nullptr) {
        std::size_t count = 0;
        if (SSL_read_ex(connection, plain.data() + input.size, plain.size() - input.size, &count) != 1) {
            const int error = SSL_get_error(connection, 0);
            input.ended = error == SSL_ERROR_ZERO_RETURN;
            if (!input.ended && error != SSL_ERROR_WANT_READ) note_failure();
            break;
        }
        input.size += count;
        if (received_.empty() && SSL_has_pending(connection) == 0) break;
    }
    input.ended |= failure_ != nullptr;
    established_ = established_ || (failure_ == nullptr && SSL_is_init_finished(connection) == 1);
    return input;
}

void TlsSession::encrypt(std::string_view plain, Buffer& wire) {
    wire_ = &wire;
    std::size_t count = 0;
    if (failure_ == nullptr && SSL_write_ex(connection_.get(), plain.data(), plain.size(), &count) != 1)
        note_failure();
}

void TlsSession::say_goodbye(Buffer& wire) {
    SSL* connection = connection_.get();
    if (!established_ || failure_ != nullptr || (SSL_get_shutdown(connection) & SSL_SENT_SHUTDOWN) != 0)
        return;
    wire_ = &wire;
    if (SSL_shutdown(connection) < 0) ERR_clear_error();
}

void TlsSession::note_failure() {
    const long verdict = SSL_get_verify_result(connection_.get());
    const bool unverified = verdict != X509_V_OK && SSL_get_verify_mode(connection_.get()) != SSL_VERIFY_NONE;
    const char* reason =
        unverified ? X509_verify_cert_error_string(verdict) : ERR_reason_error_string(ERR_peek_error());
    failure_ = reason != nullptr ? reason : "the TLS handshake failed";
    ERR_clear_error();
    if (ticket_ != nullptr) ticket_->reset();
}

std::optional<PeerCertificate> TlsSession::peer_certificate() const {
    const X509* certificate = SSL_get0_peer_certificate(connection_.get());
    if (certificate == nullptr) return std::nullopt;
    std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
    X509_digest(certificate, EVP_sha256(), digest.data(), nullptr);
    const std::unique_ptr<BIO, void (*)(BIO*)> text(BIO_new(BIO_s_mem()), BIO_vfree);
    X509_NAME_print_ex(text.get(), X509_get_subject_name(certificate), 0, XN_FLAG_RFC2253);
    char* subject = nullptr;
    const long size = BIO_ctrl(text.get(), BIO_CTRL_INFO, 0, &subject);
    return PeerCertificate{fmt::format("{:02x}", fmt::join(digest, "")),
                           std::string(subject, subject + size)};
}

}  // namespace stopbank::net
