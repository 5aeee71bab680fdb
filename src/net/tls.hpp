#pragma once

// TLS as a filter between bytes on the wire and bytes of the application. It does no I/O, so an encrypted
// request costs the same one read and one write as any other.

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "net/buffer.hpp"

struct ssl_st;
struct ssl_ctx_st;
struct ssl_session_st;

namespace stopbank::net {

// A file's contents, and its name for messages.
struct Pem {
    std::string_view name;
    std::string_view text;
};

struct KeyPair {
    Pem chain;
    Pem key;
};

// Settings for any number of connections, on any thread. Making one throws std::runtime_error.
class TlsContext {
public:
    struct Server {
        std::vector<KeyPair> certificates;  // chosen by the name that the client asks for; else the first
        std::optional<Pem> client_authorities;
        bool client_certificate_optional = false;
    };

    struct Client {
        std::optional<Pem> authorities;  // absent: the system's
        std::optional<KeyPair> certificate;
        bool verify = true;
    };

    explicit TlsContext(const Server& settings);
    explicit TlsContext(const Client& settings);
    TlsContext(const TlsContext&) = delete;
    TlsContext& operator=(const TlsContext&) = delete;
    ~TlsContext();

private:
    friend class TlsSession;
    struct Identity;
    int choose_certificate(ssl_st* connection) const;

    std::unique_ptr<ssl_ctx_st, void (*)(ssl_ctx_st*)> context_;
    std::vector<Identity> identities_;
};

// Where a client keeps what lets its next connection to one server skip most of the handshake.
using TlsTicket = std::shared_ptr<ssl_session_st>;

struct PeerCertificate {
    std::string fingerprint;  // SHA-256, in hexadecimal
    std::string subject;      // printable ASCII
};

class TlsSession {
public:
    struct Target {
        std::string name;  // a host name or an IP address, which the certificate must bear
        bool http2 = false;
        TlsTicket& ticket;  // must outlive the session
    };

    struct Input {
        std::size_t size = 0;
        bool ended = false;  // by a goodbye, or by a failure
    };

    // Decrypting needs this much room beyond the size of the input, for a record that was under way.
    static constexpr std::size_t headroom = std::size_t{17} << 10U;

    explicit TlsSession(std::shared_ptr<const TlsContext> context);
    TlsSession(std::shared_ptr<const TlsContext> context, const Target& target);

    // Each appends what must be sent to `wire`. Decrypting takes all its input, and carries the handshake on.
    Input decrypt(std::string_view received, std::span<char> plain, Buffer& wire);
    void encrypt(std::string_view plain, Buffer& wire);
    void say_goodbye(Buffer& wire);

    [[nodiscard]] bool established() const { return established_; }
    [[nodiscard]] std::optional<PeerCertificate> peer_certificate() const;
    // A fixed text, or null.
    [[nodiscard]] const char* failure() const { return failure_; }

private:
    friend class TlsContext;
    struct Pipe;
    void note_failure();

    std::shared_ptr<const TlsContext> context_;
    std::unique_ptr<ssl_st, void (*)(ssl_st*)> connection_;
    std::string_view received_;
    Buffer* wire_ = nullptr;
    TlsTicket* ticket_ = nullptr;
    bool established_ = false;
    const char* failure_ = nullptr;
};

}  // namespace stopbank::net
