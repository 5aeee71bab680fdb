"""The dashboard, in headless Chromium. Starting one is slow, so each test tells a whole story."""

import pytest
from selenium.webdriver.common.by import By

from harness import Load, eventually, reserve_port
from harness.browser import open_browser

TOKEN = "a-long-enough-secret"
MARKUP = '<img src=x onerror="alert(1)"> & #+'


class Page:
    def __init__(self, browser):
        self.browser = browser

    def texts(self, selector):
        return self.browser.execute_script(
            "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
            ".map(e => e.textContent)", selector)

    def text(self, selector):
        return " ".join(self.texts(selector))

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def click(self, selector):
        self.browser.execute_script("document.querySelector(arguments[0]).click()", selector)

    def peak(self, chart, label):
        return self.browser.execute_script(
            "const [chart, label] = arguments;"
            "const series = Chart.getChart(chart).data.datasets.find(one => one.label === label);"
            "return Math.max(0, ...series?.data.map(point => point.y || 0) ?? [])", chart, label)

    def faults(self):
        """Errors in scripts, and breaches of the content security policy."""
        return [entry for entry in self.browser.get_log("browser")
                if entry["level"] == "SEVERE" and entry["source"] != "network"]


@pytest.fixture
def page():
    with open_browser() as browser:
        page = Page(browser)
        yield page
        assert not page.faults()


def test_an_operator_signs_in_finds_the_cause_and_flips_a_flag(upstream, serve, page):
    gateway = serve(upstream(), admin={"address": "127.0.0.1:0", "token": TOKEN}, flags={"works": True},
                    tenant={"header": "X-Tenant"},
                    routes=[{"path": "/quiet"},
                            {"path": "/", "name": MARKUP, "when_flag": {"works": "refuse"}}])
    with Load(gateway.address, callers=1, headers={"X-Tenant": MARKUP}, pause=0.02):
        page.browser.get(f"http://{gateway.admin_address}/")
        eventually(lambda: page.text("#login"))
        page.find("#token").send_keys("wrong\n")
        eventually(lambda: "not accepted" in page.text("#login"))
        assert not page.text("main")
        page.find("#token").send_keys(f"{TOKEN}\n")

        eventually(lambda: f"because flag works is on for route {MARKUP}" in page.text("#verdict"))
        eventually(lambda: page.texts("#tenants td:first-child") == [MARKUP])
        assert page.texts("#routes td:first-child") == [MARKUP, "/quiet"]
        assert page.peak("refusals", "maintenance") > 0 and page.peak("outcomes", "useful") == 0
        assert not page.browser.find_elements(By.CSS_SELECTOR, "main img")

        page.click("#routes a")
        eventually(lambda: page.texts("#routes td:first-child") == [MARKUP] and MARKUP in page.text("#scope"))
        assert page.texts("#upstreams td:first-child") == ["service"]
        page.find("#flags .switch").click()
        page.browser.switch_to.alert.accept()
        eventually(lambda: page.peak("outcomes", "useful") > 0 and page.peak("latency", "p99") > 0)
        assert gateway.status()["flags"] == {"works": False}

    loaded = page.browser.execute_script("return performance.getEntriesByType('resource').map(e => e.name)")
    assert all(url.startswith(f"http://{gateway.admin_address}/") and TOKEN not in url for url in loaded)
    gateway.stop()
    eventually(lambda: "No news from the gateway since" in page.text("#trouble"))


def test_with_thousands_of_routes_the_page_shows_the_worst_and_finds_the_rest(upstream, serve, page):
    many = [f"127.0.{n // 250 + 1}.{n % 250 + 1}:9" for n in range(5000)]
    routes = [{"path": f"/r{n}", "upstream": "large"} for n in range(1999)]
    gateway = serve(upstream(), upstreams={"large": {"endpoints": many}},
                    routes=[*routes, {"path": "/last", "rate_limit": "1/h"}])
    with Load(gateway.address, callers=1, target="/last", pause=0.02):
        page.browser.get(f"http://{gateway.admin_address}/")
        eventually(lambda: page.texts("#routes td:first-child")[:1] == ["/last"])
    assert len(page.texts("tr")) < 60 and "10 of 5,001" in page.text("#endpoints .note")
    page.find("#filter").send_keys("r1998")
    eventually(lambda: page.texts("#routes td:first-child") == ["/r1998"])


def test_the_backlog_shows_jobs_even_once_their_route_is_gone(serve, page, tmp_path):
    holder, nobody = reserve_port()
    gateway = serve(nobody, store=str(tmp_path / "stopbank.db"),
                    routes=[{"path": "/", "name": "exports", "jobs": {}}])
    assert gateway.post(headers={"Prefer": "respond-async"}).status == 202
    page.browser.get(f"http://{gateway.admin_address}/")
    eventually(lambda: page.texts("#backlog td")[:1] == ["exports"])
    gateway.reload(gateway.config | {"routes": [{"path": "/", "upstream": "service"}]})
    eventually(lambda: page.texts("#backlog td")[:2] == ["exports (no longer takes jobs)", "1"])
    assert not page.text("#store-alarm") and not page.text("#fleet-alarm")
    holder.close()


def test_a_link_may_lead_to_the_page_but_nothing_may_frame_it_or_read_through_it(upstream, serve):
    gateway = serve(upstream())
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    policy = gateway.admin("GET", "/", link)["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert gateway.admin("GET", "/", link).status == 200
    assert {gateway.admin("GET", path, link).status for path in ("/status", "/history")} == {403}
    assert gateway.admin("GET", "/", link | {"Sec-Fetch-Dest": "iframe"}).status == 403
