#include "store/store.hpp"

#include <pthread.h>

#include <future>
#include <random>

namespace stopbank::store {
namespace {

using namespace std::chrono_literals;

// About a second of work. More would only wait past its deadline.
constexpr std::size_t max_queued_tasks = 32'768;
constexpr std::size_t max_queued_bytes = std::size_t{256} << 20U;
// Far past the point where a commit's own cost matters, and still short for whoever waits on its locks.
constexpr std::size_t max_batch_tasks = 1024;
constexpr std::size_t max_batch_bytes = std::size_t{16} << 20U;

constexpr Duration retry_pause = 100ms;
constexpr Duration time_to_isolate = 1s;
// On a full disk reads succeed between the writes that fail, which is no recovery.
constexpr Duration recovered_after = 1s;
constexpr Duration scrub_delay = 2s;
constexpr Duration longest_wait = 2s;

// Too large for two ever to be alike, and small enough to be an offset in a file.
std::int64_t new_process_number() {
    std::random_device device;
    return std::uniform_int_distribution<std::int64_t>(1, std::int64_t{1} << 62U)(device);
}

class Awaited final : public Task {
public:
    explicit Awaited(std::function<void(Transaction&)> work) : work_(std::move(work)) {}

    std::promise<Commit> ended;

private:
    void run(Transaction& transaction) override { work_(transaction); }
    void end(Commit commit) override { ended.set_value(commit); }

    std::function<void(Transaction&)> work_;
};

}  // namespace

Store::Store(std::string location, Log log, bool may_be_down)
    : location_(std::move(location)), log_(std::move(log)), process_(new_process_number()) {
    if (!may_be_down) connect();
    thread_ = std::thread(&Store::run, this);
    pthread_setname_np(thread_.native_handle(), "store");
}

void Store::connect() {
    auto database = open(location_);
    database->announce(process_);
    // Others may have taken this process for dead while it was away.
    database->query("INSERT INTO stopbank_processes (id) VALUES ($1) ON CONFLICT DO NOTHING", {process_});
    database_ = std::move(database);
}

void Store::close() {
    {
        const std::lock_guard lock(mutex_);
        closing_ = true;
    }
    work_given_.notify_one();
    if (thread_.joinable()) thread_.join();
}

void Store::perform(std::function<void(Transaction&)> work) {
    const auto task = std::make_shared<Awaited>(std::move(work));
    auto ended = task->ended.get_future();
    enqueue(task, nullptr, {});
    if (ended.wait_for(longest_wait) == std::future_status::ready && ended.get() == Commit::done) return;
    const std::string error = health().error;
    throw Error(error.empty() ? "the store is too slow to answer" : error);
}

Health Store::health() const {
    const std::lock_guard lock(mutex_);
    Health health = health_;
    health.queued = queue_.size();
    return health;
}

void Store::enqueue(std::shared_ptr<Task> task, net::Loop* loop, const Terms& terms) {
    task->loop_ = loop;
    task->terms_ = terms;
    std::unique_lock lock(mutex_);
    if (closing_) return;
    if (terms.insists || (queue_.size() < max_queued_tasks && queued_bytes_ < max_queued_bytes)) {
        queued_bytes_ += terms.bytes;
        queue_.push_back(std::move(task));
        lock.unlock();
        return work_given_.notify_one();
    }
    lock.unlock();
    task->withdraw();
    loop == nullptr ? task->end(Commit::failed) : loop->post([task] { task->end(Commit::failed); });
}

void Store::run() {
    while (auto batch = next_batch()) {
        Batch withdrawn;
        std::erase_if(*batch, [&](const std::shared_ptr<Task>& task) {
            if (task->withdraw() || task->terms_.insists) return false;
            withdrawn.push_back(task);
            return true;
        });
        hand_back(std::move(withdrawn));
        if (!batch->empty()) commit_all(*batch);
        hand_back(std::move(*batch));
        if (net::read_clock() >= scrub_at_ && database_) {
            database_->scrub();
            scrub_at_ = never;
        }
    }
    if (database_ && !deferred_.empty()) commit_all(deferred_);
    for (const auto& task : deferred_) task->terms_.insists = false;
    hand_back(std::exchange(deferred_, {}));
    database_.reset();
}

std::optional<Store::Batch> Store::next_batch() {
    std::unique_lock lock(mutex_);
    const TimePoint wake_at = std::min({deferred_.empty() ? never : retry_at_, database_ ? scrub_at_ : never,
                                        net::read_clock() + longest_duration});
    work_given_.wait_until(lock, wake_at, [this] { return closing_ || !queue_.empty(); });
    if (closing_ && queue_.empty()) return std::nullopt;
    Batch batch;
    if (net::read_clock() >= retry_at_) batch.swap(deferred_);
    for (std::size_t bytes = 0, tasks = 0;
         !queue_.empty() && tasks < max_batch_tasks && bytes < max_batch_bytes; ++tasks) {
        bytes += queue_.front()->terms_.bytes;
        queued_bytes_ -= queue_.front()->terms_.bytes;
        batch.push_back(std::move(queue_.front()));
        queue_.pop_front();
    }
    return batch;
}

// One task must not fail the others: a deadlock with another gateway, or a write among reads on a full disk.
void Store::commit_all(Batch& batch) {
    if (try_commit(batch) || batch.size() == 1 || batch.front()->commit_ == Commit::in_doubt) return;
    const TimePoint give_up_at = net::read_clock() + time_to_isolate;
    for (std::shared_ptr<Task>& task : batch) {
        if (!database_ || net::read_clock() >= give_up_at) return;
        try_commit({&task, 1});
    }
}

bool Store::try_commit(std::span<std::shared_ptr<Task>> tasks) {
    const auto mark = [&](Commit commit) {
        for (const auto& task : tasks) task->commit_ = commit;
    };
    mark(Commit::failed);
    if (!database_ && net::read_clock() < connect_at_) return false;
    try {
        if (!database_) connect();
        Transaction transaction(*database_, process_, database_->now());
        for (const auto& task : tasks) task->run(transaction);
        transaction.commit();
        if (transaction.erased_secrets) scrub_at_ = std::min(scrub_at_, net::read_clock() + scrub_delay);
    } catch (const Error& error) {
        if (dynamic_cast<const CommitInDoubt*>(&error) != nullptr) mark(Commit::in_doubt);
        note_failure(error);
        return false;
    }
    mark(Commit::done);
    std::unique_lock lock(mutex_);
    ++health_.commits;
    health_.tasks += tasks.size();
    if (health_.error.empty() || net::read_clock() < failed_at_ + recovered_after) return true;
    health_.error.clear();
    lock.unlock();
    log_("the store works again");
    return true;
}

void Store::note_failure(const Error& error) {
    if (database_ && !database_->roll_back()) database_.reset();
    failed_at_ = net::read_clock();
    connect_at_ = failed_at_ + retry_pause;
    std::unique_lock lock(mutex_);
    ++health_.failures;
    const bool is_news = std::exchange(health_.error, error.what()).empty();
    lock.unlock();
    if (is_news) log_(error.what());
}

// One wake-up for each loop. The tasks go with it, since only that loop's thread may destroy them.
void Store::hand_back(Batch batch) {
    std::map<net::Loop*, Batch> by_loop;
    for (std::shared_ptr<Task>& task : batch) {
        if (task->terms_.insists && task->commit_ != Commit::done) {
            if (deferred_.empty()) retry_at_ = net::read_clock() + retry_pause;
            deferred_.push_back(std::move(task));
        } else if (task->loop_ == nullptr) {
            task->end(task->commit_);
        } else {
            by_loop[task->loop_].push_back(std::move(task));
        }
    }
    for (auto& [loop, tasks] : by_loop) {
        loop->post([ended = std::move(tasks)] {
            for (const auto& task : ended) task->end(task->commit_);
        });
    }
}

}  // namespace stopbank::store
