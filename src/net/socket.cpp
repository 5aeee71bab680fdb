#include "net/socket.hpp"

#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include <algorithm>

#include <boost/container/static_vector.hpp>

#include "net/heap.hpp"

namespace stopbank::net {
namespace {

// From here on, one more system call costs less than a copy.
constexpr std::size_t gather_limit = std::size_t{32} << 10U;
// From here on, a copy costs more than it does to send at once rather than with the next few sockets.
constexpr std::size_t last_gather_limit = std::size_t{8} << 10U;
// After a read of this size, more of the same is likely, and a pipe is cheaper than two copies.
constexpr ssize_t bulk_read = ssize_t{32} << 10U;
constexpr std::size_t least_piece = std::size_t{128} << 10U;
constexpr std::uint32_t other_events = EPOLLOUT | EPOLLRDHUP | EPOLLET;
constexpr std::size_t max_pieces = 4;
// So that one fast peer cannot keep the loop from the others.
constexpr std::uint8_t reads_per_turn = 8;

// The C library's wrappers are cancellation points, which costs two atomic operations a call.
ssize_t send_bytes(int descriptor, std::string_view bytes, int flags) {
    return syscall(SYS_sendto, descriptor, bytes.data(), bytes.size(), MSG_NOSIGNAL | flags, nullptr, 0);
}

ssize_t receive_bytes(int descriptor, std::span<char> space, int flags = 0) {
    return syscall(SYS_recvfrom, descriptor, space.data(), space.size(), flags, nullptr, nullptr);
}

}  // namespace

void Socket::set_listener(Listener& listener) {
    offer_again_ = std::exchange(listener_, &listener) != nullptr;
    loop_.soon(*this);
}

void Socket::adopt(Descriptor connected, std::unique_ptr<TlsSession> tls) {
    tls_ = std::move(tls);
    shaking_hands_ = tls_ != nullptr;
    start(std::move(connected));
}

void Socket::connect(const Address& address, std::unique_ptr<TlsSession> tls) {
    Descriptor descriptor(socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    if (!descriptor) return fail(errno);
    const int on = 1;
    if (!address.is_unix()) setsockopt(descriptor.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (::connect(descriptor.get(), address.data(), address.size()) < 0 && errno != EINPROGRESS) {
        return fail(errno);
    }
    connecting_ = blocked_ = true;
    adopt(std::move(descriptor), std::move(tls));
}

void Socket::start(Descriptor descriptor) {
    const int error = loop_.watch(descriptor.get(), EPOLLIN | other_events, *this);
    if (error != 0) return fail(error);
    descriptor_ = std::move(descriptor);
}

void Socket::fail(int error) {
    start_error_ = error;
    blocked_ = true;
    loop_.soon(*this);
}

void Socket::on_events(std::uint32_t events) {
    if (!descriptor_) {
        if (start_error_ != 0) end_input(std::exchange(start_error_, 0));
        return;
    }
    const bool failed = (events & EPOLLERR) != 0;
    const bool hangup = (events & (EPOLLERR | EPOLLRDHUP | EPOLLHUP)) != 0;
    hung_up_ |= hangup;
    readable_ |= hangup || (events & EPOLLIN) != 0;

    if (!blocked_) {
        flush();
    } else if ((events & EPOLLOUT) != 0 && !(connecting_ && failed)) {
        unblock();
    }
    if (offer_again_ && !paused_ && descriptor_) offer({});
    if (readable_) read();
    // Each further segment of a large body would wake the thread for nothing.
    if (paused_ && in_bulk_ && readable_ && descriptor_ && !std::exchange(muted_, true))
        loop_.rewatch(descriptor_.get(), other_events, *this);
    // With both directions shut, and not by us, nothing more can be written either.
    if (hangup && descriptor_) listener_->on_hangup(failed || ((events & EPOLLHUP) != 0 && !shut_down_));
}

void Socket::unblock() {
    blocked_ = false;
    // With no input, this starts the handshake.
    if (std::exchange(connecting_, false) && tls_) decrypt({});
    flush();
    if (!congested()) listener_->on_writable();
}

void Socket::write(std::initializer_list<std::string_view> pieces) {
    write(pieces, gather_limit);
}

void Socket::write_last(std::string_view bytes) {
    write({bytes}, last_gather_limit);
}

void Socket::write(Pipe& pipe) {
    if (!blocked_) flush();
    if (!blocked_ && !send_from(pipe)) piped_ = pipe.lend();
    pipe.spill_into(output_);
    if (!blocked_) flush();
}

void Socket::write(std::initializer_list<std::string_view> pieces, std::size_t gather_up_to) {
    Buffer& gathered = output();
    std::size_t total = gathered.size();
    for (const std::string_view piece : pieces) total += piece.size();
    const bool at_once = total >= gather_up_to && !congested() && descriptor_;
    if (at_once && !tls_) return write_through(pieces, total);
    for (const std::string_view piece : pieces) gathered.append(piece);
    if (at_once) flush();
}

// Copies only what the kernel does not take.
void Socket::write_through(std::initializer_list<std::string_view> pieces, std::size_t total) {
    boost::container::static_vector<iovec, max_pieces> parts;
    const auto add = [&](std::string_view piece) {
        parts.push_back({const_cast<char*>(piece.data()), piece.size()});
    };
    add(output_.view());
    std::ranges::for_each(pieces, add);
    const msghdr message{.msg_iov = parts.data(), .msg_iovlen = parts.size()};
    std::size_t sent = sent_by(sendmsg(descriptor_.get(), &message, MSG_NOSIGNAL), total);
    const auto count_off = [&](std::size_t size) {
        return std::exchange(sent, sent - std::min(sent, size)) - sent;
    };
    output_.consume(count_off(output_.size()));
    for (const std::string_view piece : pieces) output_.append(piece.substr(count_off(piece.size())));
}

void Socket::flush() {
    if (piped_ && !send_from(*piped_)) return;
    piped_.reset();
    if (tls_ && !shaking_hands_) {
        if (!unencrypted_.empty()) tls_->encrypt(unencrypted_.view(), output_);
        unencrypted_.clear();
        if (finishing_) tls_->say_goodbye(output_);
    }
    if (!output_.empty()) {
        // The end of the stream can go in the same packet.
        const int flags = finishing_ ? MSG_MORE : 0;
        output_.consume(sent_by(send_bytes(descriptor_.get(), output_.view(), flags), output_.size()));
    }
    if (finishing_ && output_.empty() && !std::exchange(shut_down_, true))
        shutdown(descriptor_.get(), SHUT_WR);
}

// Returns false if the rest must wait.
bool Socket::send_from(Pipe& pipe) {
    pipe.send_to(descriptor_);
    if (pipe.size() > 0) sent_by(-1, pipe.size());
    return !blocked_;
}

// A failed write is not reported. The peer may have said why before it closed, so reading finds the end.
std::size_t Socket::sent_by(ssize_t result, std::size_t offered) {
    if (result < 0 && errno != EAGAIN) {
        write_failed_ = true;
        return offered;
    }
    const auto sent = static_cast<std::size_t>(std::max<ssize_t>(result, 0));
    blocked_ = sent < offered;
    return sent;
}

void Socket::finish_writing() {
    finishing_ = true;
    loop_.soon(*this);
}

void Socket::resume() {
    if (!std::exchange(paused_, false)) return;
    offer_again_ = !input_.empty();
    if (offer_again_ || readable_) loop_.soon(*this);
}

void Socket::read() {
    if (std::exchange(turn_of_reads_, loop_.turn()) != loop_.turn()) reads_in_turn_ = 0;
    while (readable_ && !paused_ && !offer_again_ && !input_ended_ && descriptor_) {
        if (tls_ended_) return end_input(tls_->failure() == nullptr ? 0 : EPROTO);
        if (reads_in_turn_ == reads_per_turn || heap::alarmed) {
            if (!is_linked()) loop_.next_turn(*this);
            return;
        }
        ++reads_in_turn_;
        const ssize_t count = receive();
        if (count > 0) {
            in_bulk_ = count >= bulk_read;
        } else if (count == 0) {
            // The failed write has used up the error that this read would have returned.
            end_input(write_failed_ ? ECONNRESET : 0);
        } else if (errno == EAGAIN) {
            readable_ = false;
        } else {
            end_input(errno);
        }
    }
    if (muted_ && !readable_ && descriptor_) {
        muted_ = false;
        loop_.rewatch(descriptor_.get(), EPOLLIN | other_events, *this);
    }
}

// Gives the listener what has come, and returns what the system call did.
ssize_t Socket::receive() {
    __builtin_prefetch(listener_);
    if (const std::size_t room = in_bulk_ && !tls_ && input_.empty() ? listener_->room_for_piped() : 0) {
        return receive_piped(room);
    }
    const std::span<char> space = space_to_receive();
    const ssize_t count = receive_bytes(descriptor_.get(), space);
    if (count <= 0) return count;
    // After a short read, more input is a new edge. A close that was already announced is not.
    readable_ = hung_up_ || static_cast<std::size_t>(count) == space.size();
    const std::string_view received(space.data(), static_cast<std::size_t>(count));
    tls_ ? decrypt(received) : offer(received);
    return count;
}

// What the other socket does not take may be left in memory, and must all go before it counts as progress.
// So the pieces are large only while it keeps up.
ssize_t Socket::receive_piped(std::size_t room) {
    Pipe& pipe = loop_.pipe();
    const std::size_t piece = least_piece << piece_doublings_;
    const ssize_t count = pipe.fill_from(descriptor_, std::min(room, piece));
    if (count <= 0) return count;
    listener_->on_piped(pipe);
    if (pipe.left_over() > piece / 2) {
        piece_doublings_ -= std::min<std::uint8_t>(piece_doublings_, 1);
    } else if (pipe.left_over() == 0 && std::cmp_equal(count, piece) && piece < Pipe::capacity) {
        ++piece_doublings_;
    }
    return count;
}

// With TLS, the rest of the scratch space takes what is decrypted.
std::span<char> Socket::space_to_receive() const {
    const std::span<char> scratch = loop_.scratch();
    return tls_ ? scratch.first((scratch.size() - TlsSession::headroom) / 2) : scratch;
}

void Socket::decrypt(std::string_view received) {
    const std::span<char> plain = loop_.scratch().subspan(space_to_receive().size());
    const TlsSession::Input input = tls_->decrypt(received, plain, output_);
    tls_ended_ = input.ended;
    readable_ |= input.ended;
    if (!output_.empty()) loop_.soon(*this);
    if (shaking_hands_ && tls_->established()) {
        shaking_hands_ = false;
        if (!blocked_) listener_->on_writable();
    }
    if (input.size > 0 && descriptor_) offer({plain.data(), input.size});
}

void Socket::offer(std::string_view data) {
    offer_again_ = false;
    if (input_.empty()) {
        input_.append(data.substr(listener_->on_data(data)));
    } else {
        input_.append(data);
        input_.consume(listener_->on_data(input_.view()));
    }
}

void Socket::end_input(int error) {
    input_ended_ = true;
    listener_->on_end_of_input(error);
}

bool Socket::has_undelivered() const {
    int queued = 0;
    return blocked_ || (ioctl(descriptor_.get(), TIOCOUTQ, &queued) == 0 && queued > 0);
}

bool Socket::has_news() const {
    char byte = 0;
    return receive_bytes(descriptor_.get(), {&byte, 1}, MSG_PEEK) >= 0 || errno != EAGAIN;
}

void Socket::close() {
    if (descriptor_ && !blocked_) flush();
    descriptor_.close();
    start_error_ = 0;
    piped_.reset();
    output_.clear();
}

void Socket::abort() {
    const linger at_once{.l_onoff = 1, .l_linger = 0};
    if (descriptor_) setsockopt(descriptor_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    close();
}

}  // namespace stopbank::net
