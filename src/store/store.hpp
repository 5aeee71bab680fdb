#pragma once

// The store's own thread. Other threads hand it work and never wait: whatever gathers during one commit goes
// into the next, so a slow disk makes commits larger, not rarer per request.
//
// Work starts in the order given. It may be run several times, of which at most the last is committed; work
// that insists is also run again after a commit in doubt, so it must be harmless to commit twice.

#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>
#include <thread>

#include "net/loop.hpp"
#include "store/transaction.hpp"

namespace stopbank::store {

enum class Commit : std::uint8_t { done, failed, in_doubt };

struct Terms {
    std::size_t bytes = 0;
    // For work that records what has already happened: it is never refused, and is tried until it commits.
    // Whoever gives such work bounds how much of it there can be.
    bool insists = false;
};

class Task {
public:
    virtual ~Task() = default;

    // True if the work had not begun, and now never will. It then ends as failed.
    bool withdraw() { return !taken_.exchange(true); }

private:
    friend class Store;
    virtual void run(Transaction& transaction) = 0;
    virtual void end(Commit commit) = 0;

    net::Loop* loop_ = nullptr;
    Terms terms_;
    std::atomic<bool> taken_ = false;
    Commit commit_ = Commit::failed;
};

struct Health {
    std::string error;  // empty while the store works
    std::uint64_t commits = 0;
    std::uint64_t tasks = 0;  // in those commits
    std::uint64_t failures = 0;
    std::size_t queued = 0;
};

class Store {
public:
    using Log = std::function<void(std::string_view)>;

    // Throws Error if the store cannot be opened. Later it connects again by itself, and says so in the log.
    // With `may_be_down`, it first connects when there is work.
    Store(std::string location, Log log, bool may_be_down = false);
    ~Store() { close(); }

    // Runs `work(transaction, result)` on the store's thread, then `done(commit, result)` on the loop, which
    // is also where both are destroyed. With a full queue, it fails. From the loop's thread.
    template <class Result, class Work, class Done>
    std::weak_ptr<Task> submit(net::Loop& loop, const Terms& terms, Work work, Done done);

    // The same, for work that insists and has no result.
    template <class Work, class Done>
    void insist(net::Loop& loop, std::size_t bytes, Work work, Done done) {
        submit<bool>(
            loop, {.bytes = bytes, .insists = true},
            [to_do = std::move(work)](Transaction& transaction, bool /*result*/) { to_do(transaction); },
            [then = std::move(done)](Commit /*commit*/, bool /*result*/) { then(); });
    }

    // Waits for the commit, though not for long. Throws Error. Not for workers.
    void perform(std::function<void(Transaction&)> work);

    // Finishes the work in hand, if it can. Work given later is dropped, and no loop is touched again.
    void close();

    [[nodiscard]] std::int64_t process() const { return process_; }
    [[nodiscard]] Claim new_claim() { return {process_, ++fences_}; }
    [[nodiscard]] Health health() const;

private:
    using Batch = std::vector<std::shared_ptr<Task>>;

    void enqueue(std::shared_ptr<Task> task, net::Loop* loop, const Terms& terms);
    void run();
    [[nodiscard]] std::optional<Batch> next_batch();
    void commit_all(Batch& batch);
    bool try_commit(std::span<std::shared_ptr<Task>> tasks);
    void connect();
    void note_failure(const Error& error);
    void hand_back(Batch batch);

    const std::string location_;
    const Log log_;
    const std::int64_t process_;
    std::atomic<std::int64_t> fences_ = 0;

    // The store's thread alone.
    std::unique_ptr<Database> database_;  // null while the connection is lost
    Batch deferred_;                      // that insist, and have failed
    TimePoint retry_at_;
    TimePoint connect_at_;
    TimePoint failed_at_;
    TimePoint scrub_at_ = never;

    mutable std::mutex mutex_;
    std::condition_variable work_given_;
    std::deque<std::shared_ptr<Task>> queue_;
    std::size_t queued_bytes_ = 0;
    bool closing_ = false;
    Health health_;
    std::thread thread_;
};

template <class Result, class Work, class Done>
std::weak_ptr<Task> Store::submit(net::Loop& loop, const Terms& terms, Work work, Done done) {
    class Given final : public Task {
    public:
        Given(Work&& to_do, Done&& then) : work_(std::move(to_do)), done_(std::move(then)) {}

    private:
        void run(Transaction& transaction) override { work_(transaction, result_ = Result()); }
        void end(Commit commit) override { done_(commit, result_); }

        Work work_;
        Done done_;
        Result result_{};
    };
    const auto task = std::make_shared<Given>(std::move(work), std::move(done));
    enqueue(task, &loop, terms);
    return task;
}

}  // namespace stopbank::store
