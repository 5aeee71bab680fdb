#include "control/node.hpp"

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value_from.hpp>
#include <boost/json/value_to.hpp>

#include "control/log.hpp"
#include "control/machine.hpp"
#include "http/text.hpp"
#include "jobs/desk.hpp"

namespace stopbank::control {
namespace {

using namespace std::chrono_literals;

// One slow registry must not keep the other upstreams from serving. In a takeover the old process still does.
constexpr Duration settling_time = 2s;
constexpr Duration takeover_settling_time = 30s;
constexpr Duration drain_poll = 10ms;
constexpr Duration retired_poll = 100ms;

std::string note_of(const Flags& flags) {
    return boost::json::serialize(boost::json::object{{"flags", boost::json::value_from(flags.settings())}});
}

Flags::Values flags_in(const Ports& ports) {
    if (!ports.inherited()) return {};
    return boost::json::value_to<Flags::Values>(boost::json::parse(ports.inherited_note).at("flags"));
}

void require_same(bool same, std::string_view key) {
    if (!same)
        throw std::runtime_error(
            fmt::format("{}: only a new process can change this; use `run --takeover`", key));
}

}  // namespace

Node::Node(Options options) : Node(options, options.load()) {}

Node::Node(Options& options, config::Config config)
    : options_(std::move(options)),
      descriptors_(raise_descriptor_limit()),
      workers_(config.workers ? *config.workers : usable_cores()),
      store_(config.store.empty()
                 ? nullptr
                 : std::make_unique<store::Store>(config.store, log_line, config.fleet.has_value())),
      desk_(store_ ? std::make_unique<jobs::Desk>(loop_, *store_) : nullptr),
      latest_{.ports = Ports::open(config, {}, options_.take_over)},
      flags_(store_.get(), flags_in(latest_.ports), config.fleet.has_value()),
      stage_timer_(loop_, [this] { check_staged(); }),
      drain_timer_(loop_, [this] { continue_draining(); }),
      admin_(loop_, *this),
      crew_(workers_, descriptors_, cache_, access_log_) {
    stage(std::move(config), latest_.ports);
    fleet_.join(*latest_.generation);
    for (const auto& port : latest_.ports.callers) log("listening on {}", port->address);
    if (latest_.ports.admin) log("admin on {}", latest_.ports.admin->address);
    // Probes get their answer from the start, unless the process that is being replaced still gives it.
    if (!latest_.ports.inherited()) open_admin();
}

// The store hands its results to the workers, so it closes before they stop.
Node::~Node() {
    if (!store_) return;
    desk_->drain();
    store_->close();
}

void Node::stage(config::Config config, Ports ports) {
    access_log_.write_to(gateway::AccessLog::open(config.access_log));
    flags_.declare(config.flags);
    const TimePoint now = net::read_clock();
    latest_ = {
        std::make_shared<const gateway::Generation>(
            std::move(config), gateway::Generation::Surroundings{workers_, cache_, flags_.table(),
                                                                 latest_.generation.get(), now, desk_.get()}),
        std::move(ports)};

    auto earlier = std::exchange(memberships_, {});
    for (const gateway::Service& service : latest_.generation->services()) {
        const std::string& name = service.config->policy.name;
        std::shared_ptr<Membership>& membership = memberships_[name] = std::move(earlier[name]);
        if (!membership) {
            membership = std::make_shared<Membership>(Membership::Surroundings{
                loop_, client_, directory_, [this] { stage_timer_.set(loop_.now()); }});
        }
        membership->configure(service);
    }
    staged_until_ = now + (latest_.ports.inherited() ? takeover_settling_time : settling_time);
    stage_timer_.set(now);
}

void Node::check_staged() {
    if (staged_until_ == never) return;
    const auto unsettled =
        std::ranges::find_if(memberships_, [](const auto& entry) { return !entry.second->settled(); });
    const bool joining = fleet_.joining() && !in_force_.generation;
    if (unsettled == memberships_.end() && !joining) return put_in_force();
    if (loop_.now() < staged_until_) return stage_timer_.set(staged_until_);
    if (latest_.ports.inherited()) {
        if (joining) throw std::runtime_error("the fleet has not answered yet, so the old process serves on");
        throw std::runtime_error("upstream " + unsettled->first +
                                 " has no endpoints yet, so the old process serves on");
    }
    put_in_force();
}

void Node::put_in_force() {
    staged_until_ = never;
    latest_.ports.inherited_note.clear();
    const Setup before = std::exchange(in_force_, latest_);
    for (const auto& port : in_force_.ports.callers) {
        if (before.generation && !port->doorman) log("listening on {}", port->address);
    }
    lookout_.configure(in_force_.generation->config().limits);
    crew_.serve(in_force_.generation, in_force_.ports.listeners(in_force_.generation->config()));
    if (desk_) desk_->serve(crew_.last(), in_force_.generation);
    open_admin();
    for (const auto& port : in_force_.ports.all()) {
        dismiss(std::move(port->predecessor));
        if (port->doorman || !port->door) continue;
        port->doorman =
            std::make_unique<Doorman>(loop_, port->socket, port->door,
                                      Doorman::Household{[this] { return note_of(flags_); },
                                                         [this] { loop_.post([this] { on_succeeded(); }); }});
    }
    fleet_.on_serving();
    before.generation ? log("reloaded; generation {} is in force", in_force_.generation->number())
                      : log("serving");
    for (const Done& done : std::exchange(awaiting_reload_, {})) done("");
    if (!before.generation) return;
    retired_.push_back(before.generation);
    retired_timer_.set(loop_.now());
}

void Node::free_retired() {
    std::erase_if(retired_, [](const auto& generation) { return generation.use_count() == 1; });
    if (!retired_.empty()) retired_timer_.set(loop_.now() + retired_poll);
}

void Node::open_admin() {
    const auto& settings = latest_.generation->config().admin;
    settings ? admin_.open(latest_.ports.admin->socket, settings->token) : admin_.close();
}

void Node::ask_to_reload() {
    reload([](const std::string& /*faults*/) {});
}

void Node::reload(Done done) {
    loop_.post([this, done = std::move(done)] { reload_now(done); });
}

void Node::reload_now(Done done) {
    try {
        if (accept_until_ != never) throw std::runtime_error("the gateway is shutting down");
        if (latest_.ports.inherited()) throw std::runtime_error("the gateway is still taking over");
        been_ready_ = unready_reason().empty();
        config::Config config = options_.load();
        require_same(config.workers.value_or(workers_) == workers_, "workers");
        require_same(config.store == latest_.generation->config().store, "store");
        require_same(same_seat(config.fleet, latest_.generation->config().fleet),
                     "fleet (its name and replica)");
        Ports ports = Ports::open(config, latest_.ports, false);
        stage(std::move(config), std::move(ports));
        awaiting_reload_.push_back(std::move(done));
    } catch (const std::runtime_error& error) {
        ++refused_reloads_;
        log("reload refused, and the running configuration stays:");
        for (std::string_view faults = error.what(); !faults.empty();)
            log_line(http::take_until(faults, '\n'));
        done(error.what());
    }
}

void Node::shut_down() {
    loop_.post([this] {
        if (std::exchange(asked_to_stop_, true)) return loop_.stop();
        if (accept_until_ != never) return;
        log("draining");
        begin_draining(in_force_.generation ? in_force_.generation->config().drain.delay : Duration::zero());
    });
}

void Node::on_succeeded() {
    if (finish_by_ != never) return;
    log("a new process has taken over; draining");
    fleet_.on_succeeded();
    admin_.close();
    begin_draining(Duration::zero());
}

void Node::begin_draining(Duration delay) {
    staged_until_ = never;
    for (const Done& done : std::exchange(awaiting_reload_, {})) done("the gateway is shutting down");
    accept_until_ = loop_.now() + delay;
    continue_draining();
}

void Node::continue_draining() {
    if (loop_.now() < accept_until_) return drain_timer_.set(accept_until_);
    if (finish_by_ == never) {
        finish_by_ = loop_.now() + latest_.generation->config().drain.grace;
        if (desk_) desk_->drain();
        crew_.drain();
        in_force_.ports = latest_.ports = {};
    }
    const bool drained = crew_.drained() && (!desk_ || desk_->drained());
    if (!drained && loop_.now() < finish_by_) return drain_timer_.set(loop_.now() + drain_poll);
    if (desk_ && !desk_->drained())
        log("the grace time cut keyed writes or jobs short, so some may become unknown");
    crew_.drained() ? log("stopped")
                    : log("stopped; the grace time cut {} connections short", crew_.connections());
    loop_.stop();
}

std::string Node::unready_reason() const {
    if (accept_until_ != never) return "draining";
    if (!in_force_.generation) return "starting";
    if (fleet_.joining()) return "has no share of the fleet's limits yet";
    // An upstream that a reload adds does not take the gateway out of service.
    for (const auto& [name, membership] : memberships_) {
        if (!been_ready_ && !membership->listed())
            return "upstream " + name + " has no list of endpoints yet";
    }
    return {};
}

admin::View Node::view() const {
    admin::View view{.now = net::read_clock(),
                     .generation = latest_.generation,
                     .cache = &cache_,
                     .desk = desk_.get(),
                     .flags = flags_.values(),
                     .ready = unready_reason().empty(),
                     .draining = accept_until_ != never,
                     .workers = workers_,
                     .connections = crew_.connections(),
                     .refused_reloads = refused_reloads_,
                     .dropped_log_lines = access_log_.dropped(),
                     .reserves = lookout_.view()};
    view.fleet = [this](bool with_replicas) { return fleet_.view(with_replicas); };
    if (in_force_.generation) view.generation = in_force_.generation;
    for (const gateway::Service& service : view.generation->services()) {
        const auto membership = memberships_.find(service.config->policy.name);
        view.discovery.push_back(membership == memberships_.end() ? admin::DiscoveryView()
                                                                  : membership->second->view(view.now));
    }
    return view;
}

admin::FlagChange Node::set_flag(const std::string& name, std::optional<bool> enabled, std::string_view by) {
    return flags_.set(name, enabled, by);
}

}  // namespace stopbank::control
