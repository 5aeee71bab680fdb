#include "guard/seat.hpp"

#include <algorithm>

namespace stopbank::detail {

Ending Seat::run(const Task& task) {
    Ending ending;
    now_ = read_clock();
    for (bool going = call_.begin(task.route, task.request, now_); going;) {
        const Step step = call_.next(now_);
        going = step.kind != Step::Kind::relay && step.kind != Step::Kind::refuse;
        switch (step.kind) {
            case Step::Kind::wait: wait(); break;
            case Step::Kind::send: attempt(step.track, task, ending); break;
            case Step::Kind::abandon:
                if (Permit permit = call_.take_permit(step.track); ending.answered)
                    permit.on_late_reply({.status = answered_status}, now_);
                break;
            // The work has returned, so there is nothing to keep a slot for.
            case Step::Kind::set_aside:
            case Step::Kind::relay: (void)call_.take_permit(step.track); break;
            case Step::Kind::refuse: break;
        }
    }
    lane_.run(now_);
    if (ending.attempts == 0) {
        ending.reason = call_.refused().reason;
        ending.retry_after = call_.refused().retry_after;
    }
    return ending;
}

void Seat::attempt(Track track, const Task& task, Ending& ending) {
    // The adaptive limit must see work pile up even if none of it returns.
    lane_.run(now_);
    Attempt attempt(call_.dispatch(track).due, ++ending.attempts);
    ending.error = nullptr;
    try {
        task.work(attempt);
    } catch (const std::exception& error) {
        ending.error = std::current_exception();
        if (!attempt.outcome_ && task.classify) attempt.outcome_ = task.classify(error);
    } catch (...) {
        ending.error = std::current_exception();
        // No C++ exception: the thread is being cancelled.
        if (!ending.error) throw;
    }
    now_ = read_clock();

    const Outcome outcome = attempt.outcome_.value_or(ending.error ? Outcome::failed : Outcome::answered);
    std::optional<Duration> retry_after = attempt.retry_after_;
    if (retry_after) retry_after = std::clamp(*retry_after, Duration::zero(), longest_duration);
    ending.answered = outcome == Outcome::answered;
    ending.retry_after = retry_after.value_or(Duration::zero());
    ending.reason = now_ < attempt.deadline() ? Refusal::upstream_failed : Refusal::deadline_exceeded;
    if (outcome == Outcome::failed && !task.request.safe) ending.reason = Refusal::outcome_unknown;
    tell_call(track, outcome, retry_after);
}

void Seat::tell_call(Track track, Outcome outcome, std::optional<Duration> retry_after) {
    if (outcome != Outcome::unreachable) call_.on_sent(track);
    if (outcome == Outcome::busy) return call_.on_reply(track, {busy_status, retry_after}, now_);
    if (now_ >= call_.dispatch(track).due) {
        // The next step finds the timeout, and decides who is to blame. A late answer is still the answer.
        if (outcome == Outcome::answered) call_.forbid_resend();
        return;
    }
    if (outcome == Outcome::unreachable) return call_.on_failure(track, Failure::connect, now_);
    call_.on_reply(track, {outcome == Outcome::answered ? answered_status : failed_status, retry_after},
                   now_);
}

void Seat::wait() {
    lane_.run(now_);
    std::unique_lock lock(mutex_);
    news_.wait_until(lock, call_.wake_at(), [this] { return woken_; });
    woken_ = false;
    now_ = read_clock();
}

void Seat::wake() {
    {
        const std::lock_guard lock(mutex_);
        woken_ = true;
    }
    news_.notify_one();
}

}  // namespace stopbank::detail
