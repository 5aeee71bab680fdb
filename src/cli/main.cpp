// The command line's grammar. Exit status 2 means that the arguments or a file are wrong; 1, any other
// failure.

#include <cstdio>

#include <CLI/CLI.hpp>
#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/forecast.hpp"
#include "cli/records.hpp"
#include "demo/demo.hpp"

namespace stopbank::cli {
namespace {

constexpr int failed = 1;
constexpr int misused = 2;

// Each `add_` function keeps its arguments alive in the callback, which leaves the exit status here.
struct Grammar {
    CLI::App app{"Stopbank keeps HTTP services useful when they are overloaded or down.", "stopbank"};
    int exit_status = 0;

    void add_run() {
        const auto arguments = std::make_shared<RunArguments>();
        config::Options& options = arguments->options;
        CLI::App& command = *app.add_subcommand("run", "Serve. SIGHUP reloads the file, and SIGTERM drains");
        CLI::Option* file = command.add_option("FILE", arguments->file, "The configuration");
        const auto add = [&](const char* name, auto& value, const char* type, const char* help) {
            command.add_option(name, value, help)->type_name(type)->allow_extra_args(false)->excludes(file);
        };
        add("--listen", options.listen, "ADDR", "Without a file: where to listen");
        add("--upstream", options.upstreams, "ADDR",
            "Without a file: an instance of the service; repeat for more");
        add("--deadline", options.deadline, "DURATION", "Without a file: how long a caller may wait (15s)");
        add("--admin", options.admin, "ADDR", "Without a file: where to serve status and metrics");
        add("--workers", options.workers, "N", "Without a file: how many threads serve (one a core)");
        command.add_flag("--takeover", arguments->take_over,
                         "Take the ports of a running Stopbank, which then drains");
        command.callback([this, arguments] {
            if (arguments->file.empty() && arguments->options.listen.empty() &&
                arguments->options.upstreams.empty()) {
                throw CLI::RequiredError("A FILE, or --listen with --upstream,");
            }
            exit_status = run(*arguments);
        });
    }

    void add_check() {
        const auto file = std::make_shared<std::string>();
        CLI::App& command = *app.add_subcommand("check", "Report every fault in a configuration");
        command.add_option("FILE", *file, "The configuration")->required();
        command.callback([this, file] { exit_status = check(*file); });
    }

    void add_plan() {
        CLI::App& plan = *app.add_subcommand("plan", "Do capacity arithmetic, and show the working");
        plan.require_subcommand(1);
        for (const forecast::Calculation& calculation : forecast::calculations()) {
            const auto inputs = std::make_shared<forecast::Calculation::Inputs>();
            CLI::App& command = *plan.add_subcommand(calculation.name, calculation.help);
            for (const auto& [name, type, help, required] : calculation.options)
                command.add_option(name, (*inputs)[name], help)->type_name(type)->required(required);
            const CLI::Option* json = command.add_flag("--json")->description("Print JSON");
            command.callback(
                [&calculation, inputs, json] { calculate(calculation, *inputs, !json->empty()); });
        }
    }

    void add_simulate() {
        const auto arguments = std::make_shared<SimulateArguments>();
        CLI::App& command =
            *app.add_subcommand("simulate", "Run a configuration against a scenario, in virtual time");
        command.add_option("FILE", arguments->file, "The configuration")->required();
        command.add_option("SCENARIO", arguments->scenario, "Its traffic, services and faults")->required();
        command.add_option("--report", arguments->report, "Also write a page with charts")
            ->type_name("OUT.html");
        command.add_option("--seed", arguments->seed, "One seed repeats one run exactly (1)")->type_name("N");
        command.add_flag("--json", arguments->json, "Print JSON");
        command.callback([this, arguments] { exit_status = simulate(*arguments); });
    }

    void add_demo() {
        const auto options = std::make_shared<demo::Options>();
        CLI::App& command =
            *app.add_subcommand("demo", "Flood and break a sample service, with and without protection");
        command.add_option("--seconds", options->seconds, "How long it plays")
            ->check(CLI::Range(8, 600))
            ->capture_default_str();
        command.add_flag("--keep-running", options->keep_running, "Repeat until Ctrl-C");
        command.add_flag("--no-browser", options->no_browser, "Do not open the dashboard");
        command.callback([options] { demo::run(*options); });
    }

    CLI::App& add_admin_command(const char* name, const char* help,
                                std::function<int(const AdminArguments&)> act, CLI::App* parent = nullptr) {
        const auto admin = std::make_shared<AdminArguments>();
        CLI::App& command = *(parent != nullptr ? *parent : app).add_subcommand(name, help);
        command.add_option("--admin", admin->address, "The gateway's admin port")
            ->type_name("ADDR")
            ->envname("STOPBANK_ADMIN")
            ->capture_default_str();
        command.add_option("--token", admin->token, "Its token")->envname("STOPBANK_TOKEN");
        command.add_flag("--json", admin->json, "Print JSON");
        command.callback([this, admin, act = std::move(act)] { exit_status = act(*admin); });
        return command;
    }

    void add_flags() {
        const auto words = std::make_shared<std::pair<std::string, std::string>>();
        CLI::App& command = add_admin_command(
            "flags", "List a running gateway's flags, or set one",
            [words](const auto& admin) { return flags(admin, words->first, words->second); });
        command.add_option("NAME", words->first, "A flag");
        command.add_option("VALUE", words->second, "Its new value; `reset` goes back to the file's")
            ->check(CLI::IsMember({"on", "off", "reset"}));
    }

    void add_jobs() {
        const auto words = std::make_shared<RecordArguments>();
        CLI::App* jobs =
            app.add_subcommand("jobs", "List and repair a running gateway's jobs")->require_subcommand(1);
        CLI::App& list = add_admin_command(
            "list", "List jobs, those that need an operator first",
            [words](const auto& admin) { return list_jobs(admin, *words); }, jobs);
        list.add_option("--state", words->state,
                        "queued, running, succeeded, failed, expired, cancelled or unknown");
        list.add_option("--route", words->route, "A route's name");
        list.add_option("--limit", words->limit, "The most to list")->capture_default_str();
        const auto add = [&](const char* name, const char* action, const char* help) {
            add_admin_command(
                name, help, [=](const auto& admin) { return act_on_jobs(admin, *words, action); }, jobs)
                .add_option("ID", words->ids, "Jobs, by id or URL")
                ->required();
        };
        add("show", "", "Show jobs");
        add("retry", "retry",
            "Queue failed, expired or unknown jobs again; an unknown one may then run twice");
        add("cancel", "cancel", "Make sure that jobs never run, and erase their requests");
    }

    void add_keys() {
        const auto words = std::make_shared<RecordArguments>();
        CLI::App* keys = app.add_subcommand("keys", "List and resolve keyed writes whose outcome is unknown")
                             ->require_subcommand(1);
        add_admin_command(
            "list", "List them, the oldest first",
            [words](const auto& admin) { return list_keys(admin, *words); }, keys)
            .add_option("--limit", words->limit, "The most to list")
            ->capture_default_str();
        CLI::App& resolve = add_admin_command(
            "resolve", "Say what became of them",
            [words](const auto& admin) { return resolve_keys(admin, *words); }, keys);
        resolve.add_option("ID", words->ids, "From the list")->required();
        CLI::App& finding = *resolve.add_option_group("Finding")->require_option(1);
        CLI::Option* executed =
            finding.add_flag("--executed", words->executed, "It took effect, and is never sent again");
        finding.add_flag("--not-executed")->description("It did not, so its key is free");
        CLI::Option* status =
            resolve.add_option("--status", words->status, "The status that repeats get")->needs(executed);
        resolve.add_option("--body", words->body, "The body that they get")->needs(status);
    }

    void add_forget() {
        const auto replica = std::make_shared<std::string>();
        add_admin_command("forget", "Free the share that a fleet keeps for a silent replica",
                          [replica](const auto& admin) { return forget(admin, *replica); })
            .add_option("REPLICA", *replica, "Its name")
            ->required();
    }

    int execute(int count, char** words) {
        app.set_version_flag("--version", "stopbank " STOPBANK_VERSION);
        app.require_subcommand(0, 1);
        add_run();
        add_check();
        add_plan();
        add_simulate();
        add_demo();
        add_admin_command("status", "Show what a running gateway is doing", status);
        add_flags();
        add_forget();
        add_jobs();
        add_keys();
        add_admin_command("reload", "Make a running gateway read its file again", reload);
        try {
            app.parse(count, words);
        } catch (const CLI::ParseError& error) {
            return app.exit(error) == 0 ? 0 : misused;
        }
        if (!app.get_subcommands().empty()) return exit_status;
        fmt::print(stderr, "{}", app.help());
        return misused;
    }
};

}  // namespace
}  // namespace stopbank::cli

int main(int count, char** words) {
    try {
        return stopbank::cli::Grammar().execute(count, words);
    } catch (const stopbank::config::Invalid& error) {
        (void)std::fprintf(stderr, "%s\n", error.what());
        return stopbank::cli::misused;
    } catch (const std::exception& error) {
        (void)std::fprintf(stderr, "stopbank: %s\n", error.what());
        return stopbank::cli::failed;
    }
}
