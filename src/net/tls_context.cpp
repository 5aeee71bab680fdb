#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include <stdexcept>

#include <fmt/core.h>

#include "net/tls.hpp"

namespace stopbank::net {
namespace {

template <class Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;
using Certificates = Owned<STACK_OF(X509)>;

// Forward secrecy and authenticated encryption only. AES-128 leads, as the cheapest that is sound.
constexpr const char* ciphers = "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20";
constexpr const char* suites = "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";
constexpr std::string_view served_protocols = "\x02h2\x08http/1.1";

void require(bool holds, const Pem& file, std::string_view fault) {
    ERR_clear_error();
    if (!holds) throw std::runtime_error(fmt::format("{}: {}", file.name, fault));
}

Owned<BIO> reader(const Pem& file) {
    return {BIO_new_mem_buf(file.text.data(), static_cast<int>(file.text.size())), BIO_vfree};
}

// So that OpenSSL never asks on the terminal.
int no_password(char* /*space*/, int /*size*/, int /*writing*/, void* /*data*/) {
    return -1;
}

Certificates certificates_in(const Pem& file) {
    Certificates all(sk_X509_new_null(), [](STACK_OF(X509) * stack) { sk_X509_pop_free(stack, X509_free); });
    const auto input = reader(file);
    while (X509* next = PEM_read_bio_X509(input.get(), nullptr, no_password, nullptr))
        sk_X509_push(all.get(), next);
    const bool read_to_end = ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
    require(read_to_end, file, "a certificate in it is damaged");
    require(sk_X509_num(all.get()) > 0, file,
            "holds no certificate; it should be PEM, with BEGIN CERTIFICATE");
    return all;
}

void trust(SSL_CTX* context, const Pem& authorities) {
    const Certificates all = certificates_in(authorities);
    X509_STORE* store = SSL_CTX_get_cert_store(context);
    for (int index = 0; index < sk_X509_num(all.get()); ++index)
        X509_STORE_add_cert(store, sk_X509_value(all.get(), index));
    // What the operator names is trusted, whether or not it is a root.
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
}

SSL_CTX* new_context(const SSL_METHOD* method) {
    SSL_CTX* context = SSL_CTX_new(method);
    if (context == nullptr) throw std::runtime_error("OpenSSL cannot start");
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    SSL_CTX_set_cipher_list(context, ciphers);
    SSL_CTX_set_ciphersuites(context, suites);
    SSL_CTX_set_options(context,
                        SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
    SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_read_ahead(context, 1);
    return context;
}

int choose_protocol(SSL* /*connection*/, const unsigned char** chosen, unsigned char* size,
                    const unsigned char* offered, unsigned int offered_size, void* /*data*/) {
    const int result = SSL_select_next_proto(const_cast<unsigned char**>(chosen), size,
                                             reinterpret_cast<const unsigned char*>(served_protocols.data()),
                                             served_protocols.size(), offered, offered_size);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_NOACK;
}

}  // namespace

struct TlsContext::Identity {
    explicit Identity(const KeyPair& files)
        : chain(certificates_in(files.chain)),
          leaf(sk_X509_shift(chain.get()), X509_free),
          key(PEM_read_bio_PrivateKey(reader(files.key).get(), nullptr, no_password, nullptr),
              EVP_PKEY_free) {
        require(key != nullptr, files.key, "holds no private key; it should be PEM, without a passphrase");
        require(X509_check_private_key(leaf.get(), key.get()) == 1, files.key,
                fmt::format("is not the key of the first certificate in {}", files.chain.name));
    }

    void install(SSL_CTX* context, const KeyPair& files) const {
        require(SSL_CTX_use_cert_and_key(context, leaf.get(), key.get(), chain.get(), 1) == 1, files.chain,
                "has a key or a signature that is too weak to use");
    }

    Certificates chain;
    Owned<X509> leaf;
    Owned<EVP_PKEY> key;
};

TlsContext::TlsContext(const Server& settings) : context_(new_context(TLS_server_method()), SSL_CTX_free) {
    SSL_CTX* context = context_.get();
    for (const KeyPair& files : settings.certificates)
        identities_.emplace_back(files).install(context, files);
    if (identities_.size() > 1) {
        SSL_CTX_set_cert_cb(
            context,
            [](SSL* connection, void* self) {
                return static_cast<TlsContext*>(self)->choose_certificate(connection);
            },
            this);
    }
    SSL_CTX_set_alpn_select_cb(context, choose_protocol, nullptr);
    // Sessions resume by ticket, which takes no memory and no lock. The tickets' key is this context's alone.
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 1);
    const unsigned char any_name = 1;
    SSL_CTX_set_session_id_context(context, &any_name, sizeof any_name);
    if (!settings.client_authorities) return;
    trust(context, *settings.client_authorities);
    const int demand = settings.client_certificate_optional ? 0 : SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | demand, nullptr);
}

TlsContext::TlsContext(const Client& settings) : context_(new_context(TLS_client_method()), SSL_CTX_free) {
    SSL_CTX* context = context_.get();
    if (settings.certificate) Identity(*settings.certificate).install(context, *settings.certificate);
    if (settings.verify) {
        settings.authorities ? trust(context, *settings.authorities)
                             : void(SSL_CTX_set_default_verify_paths(context));
        SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
    }
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(context, [](SSL* connection, SSL_SESSION* session) {
        // A copy, since OpenSSL spoils the original if its connection ends without a goodbye.
        static_cast<TlsSession*>(SSL_get_app_data(connection))
            ->ticket_->reset(SSL_SESSION_dup(session), SSL_SESSION_free);
        return 0;
    });
}

TlsContext::~TlsContext() = default;

// An exact name beats a wildcard. Of the certificates that fit, one of each kind of key is offered.
int TlsContext::choose_certificate(SSL* connection) const {
    const auto use = [&](const Identity& identity) {
        return SSL_use_cert_and_key(connection, identity.leaf.get(), identity.key.get(), identity.chain.get(),
                                    0);
    };
    SSL_certs_clear(connection);
    const char* name = SSL_get_servername(connection, TLSEXT_NAMETYPE_host_name);
    bool found = false;
    for (const unsigned int flags : {unsigned{X509_CHECK_FLAG_NO_WILDCARDS}, 0U}) {
        if (found || name == nullptr) break;
        for (const Identity& identity : identities_) {
            if (X509_check_host(identity.leaf.get(), name, 0, flags, nullptr) == 1)
                found |= use(identity) == 1;
        }
    }
    ERR_clear_error();
    return found ? 1 : use(identities_.front());
}

}  // namespace stopbank::net
