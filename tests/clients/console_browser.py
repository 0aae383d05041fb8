"""Works the console in headless Chromium. Arguments: its URL, a user, the password, and a zip to submit."""

import hashlib
import http.server
import os
import shutil
import sys
import threading

from selenium import webdriver
from selenium.common.exceptions import StaleElementReferenceException
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import Select, WebDriverWait

MARKUP = "<img src=x onerror=alert(1)>"
WORKFLOWS = "eagle_ml-2-0_default_cm_execwkfl"
FUND = """<EagleML><taskIdentifier><correlationId>FUND</correlationId></taskIdentifier><referenceTransaction>
<genericEntity><entityId>NEW_FUND</entityId></genericEntity></referenceTransaction></EagleML>"""


def start_browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update " \
            "disable-sync no-proxy-server disable-dev-shm-usage window-size=1440,1000"
    for flag in flags.split() + ["host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]:
        options.add_argument("--" + flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    return webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)


class Console:
    def __init__(self, browser, url, user, password):
        self.browser, self.url = browser, url
        # From here on the browser sends the password by itself, as it does after its prompt.
        browser.get(url.replace("//", f"//{user}:{password}@"))

    def until(self, what, condition):
        wait = WebDriverWait(self.browser, 60, 0.05, [StaleElementReferenceException])
        return wait.until(lambda _: condition(), f"gave up waiting for {what}")

    def open(self, page):
        self.browser.get(f"{self.url}/console/{page}")

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def shows(self, text, selector="main"):
        read = "return document.querySelector(arguments[0])?.innerText ?? ''"
        self.until(f"{text!r} in {selector}", lambda: text in self.browser.execute_script(read, selector))
        assert not self.browser.find_elements(By.CSS_SELECTOR, "main img"), "text became markup"

    def click(self, label, row="", confirm=False):
        within = f"//tr[contains(., '{row}')]" if row else ""
        path = f"{within}//*[self::a or self::button][normalize-space() = '{label}']"
        self.until(label, lambda: self.browser.find_element(By.XPATH, path).click() or True)
        if confirm:
            self.browser.switch_to.alert.accept()

    def paste(self, message):
        self.open("submit")
        self.find("textarea").send_keys(message)
        self.click("Send the message")


def finds_why_a_file_did_not_go_out_and_sends_it_again(console):
    console.shows(f"{MARKUP}.txt exists already", "#trouble")
    console.shows("never", "#sinks")
    console.click(MARKUP)
    console.shows(MARKUP, "h1")
    console.shows(f"4 bytes, SHA-256 {hashlib.sha256(b'news').hexdigest()}")
    console.shows("eagle_wrf_distribute", "#request")
    console.shows("<status>FAILED</status>", "#status")
    console.click("Retry")
    console.shows("<status>SUCCESS</status>", "#status")
    console.shows("Retried by admin", "#timeline")


def submits_a_message_and_retries_in_bulk(console):
    console.paste("<EagleML><a></b>")
    console.shows("line 1, column 17", "#notice")
    console.paste(FUND)
    console.shows("Succeeded: 1 record", "#timeline")
    console.paste(FUND)
    console.shows("already accepted", "#notice")

    console.open("tasks")
    Select(console.find("[name=status]")).select_by_value("failed")
    console.until("the filter", lambda: "status=failed" in console.browser.current_url)
    console.shows("Live", "#pulse")
    console.find("#all").click()
    console.click("Retry 2", confirm=True)
    console.shows("Retried 2 of the tasks.")
    console.open("tasks?id=P&status=success")
    console.shows("P1")
    console.shows("P2")


def pauses_a_stream_and_cancels_what_waits(console, archive):
    console.open("overview")
    console.click("Pause", row=WORKFLOWS, confirm=True)
    console.shows(f"admin paused {WORKFLOWS}", "#trouble")
    for _ in range(2):
        console.open("submit")
        console.find("[type=file]").send_keys(archive)
        console.click("Send the file")
        console.shows("Its stream is paused")
    console.shows(os.path.basename(archive), ".facts")

    console.open("tasks?id=LOAD_")
    console.find("[data-allows=cancel]").click()
    console.click("Cancel 1", confirm=True)
    console.shows("it was cancelled by admin", "#tasks")
    # The list stays open in this tab, and must learn by itself what the other one has done.
    listing = console.browser.current_window_handle
    console.browser.switch_to.new_window("tab")
    console.open("overview")
    console.click("Resume", row=WORKFLOWS)
    console.until("the resume", lambda: "admin paused" not in console.find("#trouble").text)
    console.browser.close()
    console.browser.switch_to.window(listing)
    console.shows("4 records", "#tasks")
    console.open("audit")
    for action in ["paused", "resumed", "cancelled", f"retried\t{MARKUP}"]:
        console.shows(action)


def is_not_steered_by_another_site(console):
    class Page(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            route = f"{console.url}/eagle/v2/streams/{WORKFLOWS}/pause"
            self.wfile.write(f"<!doctype html><form method=post action='{route}'><button>Go</button></form>".encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Page) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        console.browser.get(f"http://127.0.0.1:{site.server_port}/")
        console.click("Go")
        console.shows("a page of another site may not change anything", "body")


def main(url, user, password, archive):
    with start_browser() as browser:
        console = Console(browser, url, user, password)
        try:
            finds_why_a_file_did_not_go_out_and_sends_it_again(console)
            submits_a_message_and_retries_in_bulk(console)
            pauses_a_stream_and_cancels_what_waits(console, archive)
            errors = [entry for entry in browser.get_log("browser") if entry["source"] != "network"]
            assert not errors, errors
            is_not_steered_by_another_site(console)
        except Exception:
            print(browser.current_url, console.find("body").text, sep="\n", file=sys.stderr)
            raise


if __name__ == "__main__":
    main(*sys.argv[1:])
