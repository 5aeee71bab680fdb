#include "jobs/desk.hpp"

#include <future>

#include "gateway/grpc.hpp"
#include "gateway/worker.hpp"
#include "jobs/enquiry.hpp"
#include "jobs/submission.hpp"
#include "writes/keyed_write.hpp"

namespace stopbank::jobs {

using writes::Intake;

Desk::Desk(net::Loop& loop, store::Store& store)
    : loop_(loop), means_{store}, upkeep_(loop, store, backlogs_) {}

gateway::Escort* Desk::escort_for(const Arrival& arrival) {
    if (arrival.record.route == nullptr) return Intake::make<Enquiry>(means_, arrival);
    const http::Head& head = *arrival.record.request;
    const config::Route& route = *arrival.record.route->config;
    if (route.jobs && prefers_async(head) && !head.websocket && !gateway::grpc::is_call(head)) {
        Backlog& backlog = backlogs_.of(route.policy.name);
        return Intake::make<Submission>(means_, arrival, backlog, [this, name = route.policy.name, &backlog] {
            announce(name, backlog);
        });
    }
    if (!route.idempotency || head.is_safe()) return nullptr;
    writes::Keying keying = writes::keying_of(arrival);
    if (!keying.key && !keying.refusal) return nullptr;
    return Intake::make<writes::KeyedWrite>(means_, arrival, std::move(keying));
}

void Desk::announce(const std::string& route, Backlog& backlog) {
    gateway::Worker* worker = dispatcher_;
    if (worker == nullptr || backlog.announced.exchange(true)) return;
    worker->post([this, route, &backlog](gateway::Worker& /*worker*/) {
        backlog.announced = false;
        if (const auto line = lines_.find(route); line != lines_.end()) line->second.look();
    });
}

void Desk::serve(gateway::Worker& worker, std::shared_ptr<const gateway::Generation> generation) {
    dispatcher_ = &worker;
    upkeep_.configure(generation);
    worker.post([this, shared = std::move(generation)](gateway::Worker& self) {
        configure(self.shop(),
                  gateway::PinnedGeneration(shared.get(), [shared](const auto* /*held_by_this_deleter*/) {}));
    });
}

void Desk::configure(gateway::Workshop& shop, const gateway::PinnedGeneration& generation) {
    std::map<std::string_view, const gateway::ServedRoute*> routes;
    for (const gateway::ServedRoute& route : generation->routes()) {
        if (!route.config->jobs) continue;
        const std::string& name = route.config->policy.name;
        routes[name] = &route;
        lines_.try_emplace(name, means_, shop, name, backlogs_.of(name));
    }
    for (auto& [name, line] : lines_)
        routes.contains(name) ? line.configure(generation, routes[name]) : line.stop();
}

void Desk::drain() {
    gateway::Worker* worker = dispatcher_.exchange(nullptr);
    if (worker == nullptr) return;
    const auto stopped = std::make_shared<std::promise<void>>();
    worker->post([this, stopped](gateway::Worker& /*worker*/) {
        for (auto& [name, line] : lines_) line.stop();
        stopped->set_value();
    });
    stopped->get_future().wait();
}

}  // namespace stopbank::jobs
