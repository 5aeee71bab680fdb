#include "gateway/router.hpp"

#include <gtest/gtest.h>

namespace stopbank::gateway {
namespace {

const std::vector<config::Route> routes = {
    {.policy = {.name = "root"}, .path = "/"},
    {.policy = {.name = "admin"}, .path = "/admin"},
    {.policy = {.name = "public"}, .path = "/public"},
    {.policy = {.name = "issues"}, .path = "/projects/*/issues"},
    {.policy = {.name = "own issues"}, .path = "/projects/own/issues"},
    {.policy = {.name = "reads"}, .path = "/public", .methods = {"GET"}},
    {.policy = {.name = "subdomains"}, .path = "/", .hosts = {"*.example.com"}},
    {.policy = {.name = "www"}, .path = "/", .hosts = {"www.example.com"}},
};

std::string route_of(std::string_view target, std::string_view method = "POST", std::string_view host = "h") {
    const Router::Match match = Router(routes).find({.method = method, .target = target, .authority = host});
    return match.kind == Router::Match::Kind::found ? routes[match.route].policy.name : "refused";
}

TEST(Router, PrefersPathThenHostThenMethod) {
    EXPECT_EQ(route_of("/administrator"), "root");
    EXPECT_EQ(route_of("/admin/x?y=/public", "POST", "www.example.com"), "admin");
    EXPECT_EQ(route_of("/x", "POST", "WWW.Example.com.:443"), "www");
    EXPECT_EQ(route_of("/x", "POST", "a.b.example.com"), "subdomains");
    EXPECT_EQ(route_of("/x", "POST", "example.com"), "root");
    EXPECT_EQ(route_of("/public", "HEAD"), "reads");
    EXPECT_EQ(route_of("/projects/own/issues/1"), "own issues");
    EXPECT_EQ(route_of("/projects/other/issues"), "issues");
}

TEST(Router, NoSpellingEscapesARoutesPolicy) {
    EXPECT_EQ(route_of("//%61dmin//x"), "admin");
    for (const char* path : {"/public/../admin", "/public/%2e%2E/admin", "/public/..%2Fadmin",
                             "/public/..;/admin", "/public\\..\\admin", "/public/a%2Fb/../../admin",
                             "/./admin", "/admin%2Fx", "/admin;x", "/public/../public/x", "/../x"}) {
        EXPECT_EQ(route_of(path), "refused") << path;
    }
}

TEST(Router, AServerMayHaveAnyMixOfHabits) {
    for (const char* path : {
             "/a\\b/..%2Fadmin",      // decodes slashes, and keeps backslashes
             "/x;%2Fa/..;/admin",     // drops parameters before it decodes
             "/x%2Fa\\..\\admin",     // splits at backslashes, and keeps %2F
             "/admin;a/b/../../x",    // drops parameters, and resolves no dots
             "/./admin/a/../%2e%2e",  // resolves dots before it decodes
         }) {
        EXPECT_EQ(route_of(path), "refused") << path;
    }
}

TEST(Router, AStarLendsNoPolicyToANamedRoute) {
    EXPECT_EQ(route_of("/projects/own;x/issues"), "refused");
    EXPECT_EQ(route_of("/projects/own%2Fissues/issues"), "refused");
    EXPECT_EQ(route_of("/projects/a%2Fissues%2Fb/issues/..%2Fx"), "refused");
}

TEST(Router, APathWithTooManyReadingsIsRefusedUnread) {
    EXPECT_EQ(route_of("/public/" + std::string(60'000, 'a') + "%2Fb%20c"), "public");
    EXPECT_EQ(route_of("/public/a/b%2Fc/d\\e/f;g/../h"), "refused");
}

TEST(Router, OddPathsThatStayInTheirRoutePass) {
    for (const char* path :
         {"/public/q/%2F/a%20b//c", "/public/a/../b", "/public/.well-known", "/public/100%"}) {
        EXPECT_EQ(route_of(path), "public") << path;
    }
    EXPECT_EQ(route_of("/projects/group%2Fname/issues"), "issues");
}

TEST(Router, APrefixIsTakenOffInWholeSegments) {
    EXPECT_EQ(without_prefix("//%61pi/v1//x?a/b", "/api/*"), "//x?a/b");
    EXPECT_EQ(without_prefix("/api?a/b", "/api"), "?a/b");
    EXPECT_EQ(without_prefix("/api", ""), "/api");
}

}  // namespace
}  // namespace stopbank::gateway
