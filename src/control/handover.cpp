#include "control/handover.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <array>
#include <cstring>

#include "net/socket.hpp"

namespace stopbank::control {
namespace {

constexpr std::size_t max_note_bytes = std::size_t{128} << 10U;
constexpr timeval patience{.tv_sec = 10};

// Calls `bind` or `connect`.
template <class Call>
bool at_door(Call call, const net::Descriptor& socket, const std::string& address) {
    sockaddr_un name{.sun_family = AF_UNIX};
    const std::size_t size = ("stopbank/" + address).copy(&name.sun_path[1], sizeof name.sun_path - 1);
    return call(socket.get(), reinterpret_cast<const sockaddr*>(&name),
                static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + size)) == 0;
}

net::Descriptor unix_socket(int flags) {
    return net::Descriptor(net::checked(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | flags, 0), "socket"));
}

bool trusted(const net::Descriptor& connection) {
    ucred peer{};
    socklen_t size = sizeof peer;
    return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           (peer.uid == geteuid() || peer.uid == 0);
}

// A note and two descriptors, as the system sends and receives them.
class Parcel {
public:
    using Descriptors = std::array<int, 2>;

    explicit Parcel(std::string& note) : text_{note.data(), note.size()} {}
    Parcel(const Parcel&) = delete;
    Parcel& operator=(const Parcel&) = delete;

    bool send(const net::Descriptor& connection, Descriptors descriptors) {
        cmsghdr* header = CMSG_FIRSTHDR(&message_);
        *header = {
            .cmsg_len = CMSG_LEN(sizeof descriptors), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        std::memcpy(CMSG_DATA(header), descriptors.data(), sizeof descriptors);
        return sendmsg(connection.get(), &message_, MSG_NOSIGNAL) > 0;
    }

    // Returns the size of the note, or zero.
    std::size_t receive(const net::Descriptor& connection, Descriptors& descriptors) {
        const ssize_t size = recvmsg(connection.get(), &message_, MSG_CMSG_CLOEXEC);
        const cmsghdr* header = CMSG_FIRSTHDR(&message_);
        if (size <= 0 || header == nullptr || header->cmsg_len != CMSG_LEN(sizeof descriptors)) return 0;
        std::memcpy(descriptors.data(), CMSG_DATA(header), sizeof descriptors);
        return size;
    }

private:
    iovec text_;
    alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(Descriptors))> control_{};
    msghdr message_{.msg_iov = &text_,
                    .msg_iovlen = 1,
                    .msg_control = control_.data(),
                    .msg_controllen = control_.size()};
};

}  // namespace

std::optional<Inheritance> inherit(const std::string& address) {
    net::Descriptor predecessor = unix_socket(0);
    if (!at_door(connect, predecessor, address)) return std::nullopt;
    setsockopt(predecessor.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    std::string note(max_note_bytes, '\0');
    Parcel::Descriptors descriptors{};
    note.resize(trusted(predecessor) ? Parcel(note).receive(predecessor, descriptors) : 0);
    if (note.empty()) {
        throw std::runtime_error("the process on " + address +
                                 " did not hand it over; run as the same user as it does");
    }
    return Inheritance{std::make_shared<const net::Descriptor>(descriptors[0]),
                       std::make_shared<const net::Descriptor>(descriptors[1]), std::move(note),
                       std::move(predecessor)};
}

void dismiss(net::Descriptor predecessor) {
    if (predecessor) send(predecessor.get(), "!", 1, MSG_NOSIGNAL);
}

net::ListeningSocket open_door(const std::string& address) {
    net::Descriptor door = unix_socket(SOCK_NONBLOCK);
    if (!at_door(bind, door, address) || listen(door.get(), 1) != 0) return nullptr;
    return std::make_shared<const net::Descriptor>(std::move(door));
}

class Doorman::Successor final : public net::Retirable, private net::Socket::Listener {
public:
    Successor(Doorman& doorman, net::Descriptor connection)
        : doorman_(doorman), socket_(doorman.loop_, this) {
        socket_.adopt(std::move(connection));
    }

    void close() { socket_.close(); }

private:
    std::size_t on_data(std::string_view data) override {
        doorman_.household_.on_succeeded();
        return data.size();
    }
    void on_end_of_input(int /*error*/) override { close(); }
    void on_writable() override {}

    Doorman& doorman_;
    net::Socket socket_;
};

Doorman::Doorman(net::Loop& loop, net::ListeningSocket socket, const net::ListeningSocket& door,
                 Household household)
    : loop_(loop),
      socket_(std::move(socket)),
      household_(std::move(household)),
      acceptor_(loop, door, *this) {}

Doorman::~Doorman() = default;

void Doorman::on_connection(net::Descriptor connection, const net::Address& /*peer*/) {
    std::string note = household_.note();
    if (!trusted(connection) || !Parcel(note).send(connection, {socket_->get(), acceptor_.socket()->get()}))
        return;
    if (successor_) {
        successor_->close();
        loop_.retire(std::move(successor_));
    }
    successor_ = std::make_unique<Successor>(*this, std::move(connection));
}

}  // namespace stopbank::control
