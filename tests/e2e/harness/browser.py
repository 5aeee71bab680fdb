"""Headless Chromium, kept from calling anything but the page that it is given."""

import os

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

from .programs import program


def open_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = program("chromium")
    for switch in ("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking",
                   "disable-component-update", "disable-sync", "disable-dev-shm-usage", "no-proxy-server",
                   "window-size=1440,1200", "host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"):
        options.add_argument(f"--{switch}")
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(service=Service(program("chromedriver"), log_path=os.devnull), options=options)
