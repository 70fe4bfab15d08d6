"""Chromium, driven through ChromeDriver. Only the tests that import this need Selenium."""

import json
import os
import pathlib

from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.remote.webelement import WebElement

from .programs import chromium_flags, locate
from .waiting import PATIENCE, eventually

SHOWN = "[...document.querySelectorAll(arguments[0])].filter((each) => each.checkVisibility())"


def login_flag(folder: pathlib.Path, user: str, password: str, ready_url: str) -> str:
    """WebDriver cannot reach the dialog for a proxy's login, so this loads an extension that fills
    it in. The extension asks for `ready_url` once it is listening."""
    answer = json.dumps({"authCredentials": {"username": user, "password": password}})
    folder.mkdir()
    (folder / "manifest.json").write_text(json.dumps({
        "manifest_version": 3, "name": "login", "version": "1", "host_permissions": ["<all_urls>"],
        "permissions": ["webRequest", "webRequestAuthProvider"],
        "background": {"service_worker": "login.js"}}))
    (folder / "login.js").write_text(f"""
        chrome.webRequest.onAuthRequired.addListener(
            ({{isProxy}}) => isProxy ? {answer} : {{}}, {{urls: ["<all_urls>"]}}, ["blocking"]);
        fetch({json.dumps(ready_url)});""")
    return f"--load-extension={folder}"


class Browser(webdriver.Chrome):
    """Its methods take CSS selectors, and see only what is on show."""

    def __init__(self, profile: pathlib.Path, *flags: str) -> None:
        options = webdriver.ChromeOptions()
        options.binary_location = locate("chromium")
        options.ignore_local_proxy_environment_variables()
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        for flag in *chromium_flags(profile), "--window-size=1280,900", *flags:
            options.add_argument(flag)
        environment = {"PATH": os.environ["PATH"], "HOME": str(profile)}
        super().__init__(options=options, service=Service(
            locate("chromedriver", "chromium-driver"), env=environment))
        self.set_page_load_timeout(3 * PATIENCE)

    def texts(self, selector: str) -> list[str]:
        return self.execute_script(f"return {SHOWN}.map((each) => each.innerText)", selector)

    def shows(self, selector: str, text: str) -> None:
        """Waits until a match has that text in it."""
        try:
            eventually(lambda: any(text in each for each in self.texts(selector)), repr(text))
        except AssertionError as error:
            raise AssertionError(f"{error}; {selector} has {self.texts(selector)}") from None

    def lists(self, selector: str, texts: list[str]) -> None:
        """Waits until the matches have just these texts, in any order."""
        eventually(lambda: sorted(self.texts(selector)) == sorted(texts), f"{selector}: {texts}")

    def the(self, selector: str) -> WebElement:
        """Waits for a match."""
        eventually(lambda: self.texts(selector), selector)
        return self.find_element(By.CSS_SELECTOR, selector)

    def press(self, *keys: str) -> None:
        """Types wherever the focus is."""
        webdriver.ActionChains(self).send_keys(*keys).perform()

    def faults(self) -> list[str]:
        """Script errors and breaches of a page's policy, since the last call."""
        return [entry["message"] for entry in self.get_log("browser")
                if entry["source"] != "network"]
