"""Real Chromium. `python -m tests.dashboard.chromium` takes the README's screenshot again."""

import os
import shutil

import pytest
from selenium import webdriver

from tests.dashboard.fleets import fleet, fleet_use, serving

FLAGS = ("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--hide-scrollbars", "--no-proxy-server")
OFFLINE = ("--disable-background-networking", "--disable-component-update", "--disable-sync")


def start_chromium():
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (*FLAGS, *OFFLINE, *(["--no-sandbox"] if os.geteuid() == 0 else [])):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def visit(browser, url, width=1200, height=900, scheme="light"):
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 500}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    preference = {"name": "prefers-color-scheme", "value": scheme}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [preference]})
    browser.get(url)


if __name__ == "__main__":
    with start_chromium() as chromium, serving(fleet(8), use=fleet_use()) as address:
        visit(chromium, address)
        visit(chromium, address, height=int(chromium.find_element("id", "runs").rect["y"]))
        chromium.save_screenshot("docs/dashboard.png")
