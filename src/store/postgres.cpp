// The connection is always in libpq's pipeline mode, and never blocks except in `await`, which has a limit.
// `expected_` has one entry for each result that the server still owes, in order.

#include <libpq-fe.h>
#include <poll.h>

#include <array>
#include <deque>
#include <unordered_map>

#include <boost/container/small_vector.hpp>
#include <boost/endian/conversion.hpp>
#include <fmt/core.h>

#include "store/drivers.hpp"

namespace stopbank::store {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr Dialect postgres_dialect{
    .locked = "FOR UPDATE",
    .skip_locked = "FOR UPDATE SKIP LOCKED",
    .churned = "WITH (autovacuum_vacuum_scale_factor = 0.02)",
    .tables = "SELECT tablename AS name FROM pg_tables WHERE schemaname = current_schema()",
};

// Every statement has an index made for it, and keeps its plan while its table grows from nothing.
// The server ends the session of a gateway that has vanished, or has stopped while it holds locks.
constexpr const char* session_settings = R"(
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off;
    SET enable_sort = off; SET jit = off; SET default_transaction_isolation = 'read committed';
    SET lock_timeout = '3s'; SET idle_in_transaction_session_timeout = '10s';
    SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 2; SET tcp_keepalives_count = 3;
    SET tcp_user_timeout = 11000; SET client_min_messages = error;
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off')";

// Longer than a wait for a lock, so that the server's own explanation comes first.
constexpr Duration usual_silence = 5s;
// How long a reading of the server's clock is carried forward on this machine's.
constexpr Duration clock_trusted_for = 10s;

constexpr Oid bytea_type = 17;
constexpr Oid bigint_type = 20;
constexpr Oid integer_type = 23;
constexpr Oid text_type = 25;
constexpr int binary = 1;

using Result = std::unique_ptr<PGresult, void (*)(PGresult*)>;

std::string_view first_line(std::string_view text) {
    return text.substr(0, text.find('\n'));
}

// libpq's own complaint about a URL may quote its password.
std::string name_in(const std::string& url) {
    const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
        PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
    if (!options) throw Error("store: the PostgreSQL URL is malformed, or has a parameter that is unknown");
    std::unordered_map<std::string_view, std::string_view> stated;
    for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
        if (option->val != nullptr) stated[option->keyword] = option->val;
    }
    if (stated["host"].contains('@') || stated["dbname"].contains('@')) {
        throw Error("store: in the PostgreSQL URL, write a password's @ as %40 and its / as %2F");
    }
    return fmt::format("postgres://{}{}{}/{}", stated["host"], stated["port"].empty() ? "" : ":",
                       stated["port"], stated["dbname"]);
}

Rows rows_of(PGresult* result) {
    Rows rows(PQntuples(result), Row(PQnfields(result)));
    rows.changed = std::string_view(PQcmdTuples(result)) != "0";
    for (int row = 0; row < PQntuples(result); ++row) {
        for (int column = 0; column < PQnfields(result); ++column) {
            if (PQgetisnull(result, row, column) != 0) continue;
            const char* value = PQgetvalue(result, row, column);
            const auto* bytes = reinterpret_cast<const unsigned char*>(value);
            Cell& cell = rows[row][column];
            switch (PQftype(result, column)) {
                case bigint_type: cell.number = boost::endian::load_big_s64(bytes); break;
                case integer_type: cell.number = boost::endian::load_big_s32(bytes); break;
                default: cell.text.assign(value, PQgetlength(result, row, column));
            }
        }
    }
    return rows;
}

// Parameters as libpq takes them.
struct Bound {
    template <class Item>
    using List = boost::container::small_vector<Item, 24>;

    explicit Bound(Parameters parameters) : formats(parameters.size(), binary) {
        numbers.reserve(parameters.size());
        for (const Parameter& parameter : parameters) std::visit(*this, parameter);
    }

    void operator()(std::int64_t number) {
        numbers.push_back(boost::endian::native_to_big(number));
        add(bigint_type, {reinterpret_cast<const char*>(&numbers.back()), sizeof number});
    }
    void operator()(std::string_view text) { add(text_type, text); }
    void operator()(Bytes blob) { add(bytea_type, blob.bytes); }

    void add(Oid type, std::string_view bytes) {
        types.push_back(type);
        values.push_back(bytes.empty() ? "" : bytes.data());
        lengths.push_back(static_cast<int>(bytes.size()));
    }

    List<std::int64_t> numbers;
    List<Oid> types;
    List<const char*> values;
    List<int> lengths;
    List<int> formats;
};

class Postgres final : public Database {
public:
    explicit Postgres(const std::string& url) : name_(name_in(url)) {
        // What the URL states wins over what comes before it.
        const std::array<const char*, 5> keys{"connect_timeout", "application_name", "dbname",
                                              "client_encoding"};
        const std::array<const char*, 5> values{"3", "stopbank", url.c_str(), "UTF8"};
        connection_.reset(PQconnectdbParams(keys.data(), values.data(), 1));
        check(static_cast<int>(PQstatus(connection()) == CONNECTION_OK));
        PQsetNoticeProcessor(connection(), [](void* /*context*/, const char* /*notice*/) {}, nullptr);
        check(PQsetnonblocking(connection(), 1) + 1);
        check(PQsendQuery(connection(), session_settings));
        while (const Result result = next_result()) check_result(result.get());
        check(PQenterPipelineMode(connection()));
    }

    void begin() override { Database::send("BEGIN"); }

    void begin_alone() override {
        begin();
        // "SBNK". Processes' numbers are locks of the other form, with one key.
        Database::send("SELECT pg_advisory_xact_lock(1396854347, 0)");
    }

    void commit() override {
        if (awaited_handlers_ > 0) settle();
        Database::send("COMMIT");
        try {
            settle();
        } catch (const Error& error) {
            if (refused_) throw;
            throw CommitInDoubt(error.what());
        }
        silence_allowed_ = usual_silence;
    }

    bool roll_back() override {
        if (lost_) return false;
        try {
            // Reads past whatever is still owed. A statement that was not prepared must be prepared again.
            sync();
            while (!expected_.empty()) {
                const auto [result, expected] = next_expected();
                if (PQresultStatus(result.get()) != PGRES_COMMAND_OK) statements_.erase(expected.prepares);
            }
            check(PQsendQueryParams(connection(), "ROLLBACK", 0, nullptr, nullptr, nullptr, nullptr, binary));
            expected_.emplace_back();
            settle();
            return true;
        } catch (const Error&) {
            return false;
        }
    }

    void send(const char* sql, Parameters parameters, Handler handler) override {
        const Bound bound(parameters);
        const int count = static_cast<int>(parameters.size());
        const auto [statement, is_new] = statements_.try_emplace(sql);
        if (is_new) {
            statement->second = fmt::format("s{}", ++named_);
            check(PQsendPrepare(connection(), statement->second.c_str(),
                                postgres_dialect.translate(sql).c_str(), count, bound.types.data()));
            expected_.push_back({.prepares = sql});
        }
        check(PQsendQueryPrepared(connection(), statement->second.c_str(), count, bound.values.data(),
                                  bound.lengths.data(), bound.formats.data(), binary));
        if (handler) ++awaited_handlers_;
        expected_.push_back({.handler = std::move(handler)});
    }

    void settle() override {
        refused_ = false;
        while (!expected_.empty()) {
            if (syncs_ == 0) sync();
            const auto [result, expected] = next_expected();
            if (PQresultStatus(result.get()) == PGRES_FATAL_ERROR) statements_.erase(expected.prepares);
            check_result(result.get());
            if (!expected.handler) continue;
            Rows rows = rows_of(result.get());
            expected.handler(rows);
        }
    }

    void allow_silence(Duration time) override { silence_allowed_ = time; }

    Instant now() override {
        if (Clock::now() > clock_read_at_ + clock_trusted_for) {
            clock_ =
                query("SELECT CAST(date_part('epoch', clock_timestamp()) * 1000 AS BIGINT)")[0][0].number;
            clock_read_at_ = Clock::now();
        }
        return clock_ + (Clock::now() - clock_read_at_) / 1ms;
    }

    // Once the lock is had, whatever an earlier connection sent has been committed or never will be.
    void announce(std::int64_t process) override {
        query(R"(SELECT pg_terminate_backend(pid) FROM pg_locks
                 WHERE locktype = 'advisory' AND mode = 'ExclusiveLock' AND objsubid = 1
                   AND (CAST(classid AS BIGINT) << 32) + CAST(objid AS BIGINT) = $1)",
              {process});
        query("SELECT pg_advisory_lock($1)", {process});
    }

    Rows absent_processes(std::int64_t self) override {
        return query(
            "SELECT id FROM stopbank_processes WHERE id <> $1 AND pg_try_advisory_xact_lock_shared(id)",
            {self});
    }

    // Time to notice that the server has restarted, and to connect again.
    [[nodiscard]] Duration absence_allowed() const override { return 3s; }

    // Left to the server's own vacuum.
    void scrub() override {}

    [[nodiscard]] const std::string& name() const override { return name_; }

private:
    struct Expected {
        bool is_sync = false;
        const char* prepares = nullptr;
        Handler handler;
    };

    [[nodiscard]] PGconn* connection() const { return connection_.get(); }

    [[noreturn]] void lose(std::string_view cause) {
        lost_ = true;
        fail(cause);
    }

    void check(int succeeded) {
        if (succeeded == 0) lose(first_line(PQerrorMessage(connection())));
    }

    // The details of an error may quote a row, so only its first part is passed on.
    void check_result(const PGresult* result) {
        if (PQresultStatus(result) != PGRES_FATAL_ERROR) return;
        const char* severity = PQresultErrorField(result, PG_DIAG_SEVERITY_NONLOCALIZED);
        refused_ = severity != nullptr && std::string_view(severity) == "ERROR";
        if (!refused_) lose(first_line(PQresultErrorMessage(result)));
        fail(PQresultErrorField(result, PG_DIAG_MESSAGE_PRIMARY));
    }

    void sync() {
        check(PQpipelineSync(connection()));
        expected_.push_back({.is_sync = true});
        ++syncs_;
    }

    std::pair<Result, Expected> next_expected() {
        Expected expected = std::move(expected_.front());
        expected_.pop_front();
        if (expected.handler) --awaited_handlers_;
        Result result = next_result();
        check(static_cast<int>(result != nullptr));
        if (PQstatus(connection()) != CONNECTION_OK) lose(first_line(PQresultErrorMessage(result.get())));
        // A statement's result is followed by a null one.
        expected.is_sync ? void(--syncs_) : PQclear(PQgetResult(connection()));
        return {std::move(result), std::move(expected)};
    }

    Result next_result() {
        while (PQisBusy(connection()) != 0) await();
        return {PQgetResult(connection()), PQclear};
    }

    void await() {
        const int unsent = PQflush(connection());
        check(unsent + 1);
        // Flushing may have read the answer.
        if (PQisBusy(connection()) == 0) return;
        pollfd socket{PQsocket(connection()), static_cast<short>(unsent == 0 ? POLLIN : POLLIN | POLLOUT), 0};
        if (poll(&socket, 1, static_cast<int>(silence_allowed_ / 1ms)) == 0)
            lose("the server does not answer");
        check(PQconsumeInput(connection()));
    }

    std::string name_;
    std::unique_ptr<PGconn, void (*)(PGconn*)> connection_{nullptr, PQfinish};
    std::unordered_map<const char*, std::string> statements_;
    std::uint64_t named_ = 0;
    std::deque<Expected> expected_;
    std::size_t syncs_ = 0;             // among `expected_`
    std::size_t awaited_handlers_ = 0;  // likewise
    bool lost_ = false;
    bool refused_ = false;  // the server itself reported the latest error, and lives on
    Duration silence_allowed_ = usual_silence;
    Instant clock_ = 0;
    Clock::time_point clock_read_at_ = Clock::time_point::min();
};

}  // namespace

std::unique_ptr<Database> open_postgres(const std::string& url) {
    return std::make_unique<Postgres>(url);
}

}  // namespace stopbank::store
