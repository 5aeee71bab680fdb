#pragma once

// The waiters of one lane that have had their verdict. Any thread posts; only the lane's own takes.
// The verdict is set under the same lock as the links, so whoever sees it can at once withdraw the waiter.

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>

#include "policy/waiter_list.hpp"

namespace stopbank::policy {

class Inbox : public std::enable_shared_from_this<Inbox> {
public:
    explicit Inbox(std::function<void()> wake) : wake_(std::move(wake)) {}

    // True if it was empty, so that its lane needs waking.
    [[nodiscard]] bool post(Waiter& waiter, Waiter::Verdict verdict) {
        const std::lock_guard lock(mutex_);
        waiters_.push(waiter);
        waiter.in_inbox = true;
        waiter.verdict = verdict;
        return !has_mail_.exchange(true);
    }

    void withdraw(Waiter& waiter) {
        const std::lock_guard lock(mutex_);
        if (waiter.in_inbox) unlink(waiter);
    }

    // Null if it is empty.
    [[nodiscard]] Waiter* take() {
        if (!has_mail_) return nullptr;
        const std::lock_guard lock(mutex_);
        Waiter* waiter = waiters_.oldest;
        unlink(*waiter);
        return waiter;
    }

    // Safe even after the lane has gone.
    void wake() {
        const std::lock_guard lock(wake_mutex_);
        if (wake_) wake_();
    }

    void close() {
        const std::lock_guard lock(wake_mutex_);
        wake_ = nullptr;
    }

private:
    void unlink(Waiter& waiter) {
        waiters_.erase(waiter);
        waiter.in_inbox = false;
        if (waiters_.oldest == nullptr) has_mail_ = false;
    }

    std::atomic<bool> has_mail_ = false;
    std::mutex mutex_;
    WaiterList waiters_;
    std::mutex wake_mutex_;
    std::function<void()> wake_;
};

}  // namespace stopbank::policy
