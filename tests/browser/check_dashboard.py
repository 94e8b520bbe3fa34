"""Runs a consortium on loopback, and uses its dashboards in Chromium as their users would.

A researcher watches a run wait and finish without reloading. A site's operator declines one request
and approves another. Every name that a person chooses is markup, which must stay text.
"""

import argparse
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from chromium import Chromium

EXAMPLE = Path(__file__).resolve().parents[2] / "deploy/compose/example"
ADMIN = "coordinator/admin.identity"
USER = '"><img src=x onerror=alert(1)>'
NAME = "</h3><script>alert(2)</script> & co"
MISTYPED = "<b>leidne</b>"
REASON = "<i>No</i> consent for this, désolé"

FAULTS = """[
  ...[...document.body.querySelectorAll("script, img, b, i")].map(e => `holds <${e.tagName}>`),
  ...[document.documentElement, ...document.querySelectorAll(".table")]
    .filter(e => e.scrollWidth > e.clientWidth).map(e => `too wide: ${e.innerText.slice(0, 60)}`),
]"""


def eventually(probe: Callable[[], object], describe: Callable[[], str]) -> None:
    deadline = time.monotonic() + 120
    while not probe():
        assert time.monotonic() < deadline, describe()
        time.sleep(0.2)


class Consortium:
    def __init__(self, binary: Path, folder: Path, processes: ExitStack) -> None:
        self.binary, self.folder, self.processes = binary, folder, processes
        # Without proxies and identities of the developer's own.
        self.environment = {"PATH": os.environ["PATH"]}

    def run(self, *arguments: str) -> str:
        return subprocess.check_output(
            [self.binary, *arguments], cwd=self.folder, env=self.environment, text=True
        ).strip()

    def start(self, name: str, line: str, ready: str) -> subprocess.Popen[bytes]:
        """Returns once the process has written `ready` to its log."""
        with (self.folder / f"{name}.log").open("w") as log:
            command = [str(self.binary), *line.split()]
            process = subprocess.Popen(
                command, cwd=self.folder, env=self.environment, stdout=log, stderr=log
            )
        self.processes.callback(process.wait)
        self.processes.callback(process.kill)
        eventually(lambda: ready in self.log(name), lambda: self.log(name))
        return process

    def log(self, name: str) -> str:
        return (self.folder / f"{name}.log").read_text()

    def enrol(self, name: str, *grants: str) -> None:
        self.run("join", self.run("invite", "--identity", ADMIN, *grants), "--identity", name)

    def hire(self, name: str, options: str = "") -> None:
        data = "" if name == "compute" else f"--data data/{name} --share features"
        line = f"worker --identity {name} --store {name}.store --threads 1 {data} {options}"
        self.start(name, line, "connected")

    def submit(self) -> None:
        self.run("submit", "workflow.toml", "--identity", "user", "--detach")

    def dashboard(self, name: str, options: str) -> tuple[subprocess.Popen[bytes], str]:
        process = self.start(name, f"dashboard {options}", "/\n")
        return process, self.log(name).strip()


class Viewer:
    def __init__(self, browser: Chromium, pictures: Path | None) -> None:
        self.browser, self.pictures, self.url = browser, pictures, ""

    def open(self, url: str) -> None:
        self.url = url
        self.browser.open(url)

    def text(self) -> str:
        return str(self.browser.evaluate("document.body.innerText"))

    def sees(self, *phrases: str) -> None:
        eventually(
            lambda: all(phrase in self.text() for phrase in phrases),
            lambda: f"not all of {phrases} in:\n{self.text()}",
        )

    def never_got(self, *phrases: str) -> None:
        markup = self.browser.evaluate("document.documentElement.outerHTML")
        assert not [phrase for phrase in phrases if phrase in markup], markup

    def inspect(self, name: str) -> None:
        if self.pictures:
            height = self.browser.evaluate("document.documentElement.scrollHeight")
            (self.pictures / f"{name}.png").write_bytes(self.browser.screenshot(0, height))
        faults = self.browser.noise(self.url) + self.browser.evaluate(FAULTS)
        assert not faults, f"{name}: {faults}"


def prepare(consortium: Consortium) -> subprocess.Popen[bytes]:
    """Returns the coordinator. Site `c` has no worker yet, and site `a` reviews every request."""
    (consortium.folder / "data").symlink_to(EXAMPLE)
    workflow = (EXAMPLE / "workflow.toml").read_text()
    workflow = workflow.replace('"compose-example"', json.dumps(NAME)).replace("= 200", "= 10")
    (consortium.folder / "workflow.toml").write_text(workflow)
    line = "coordinator --store coordinator --listen 127.0.0.1:0"
    coordinator = consortium.start("coordinator", line, "listening on")
    for site in "abc":
        consortium.enrol(site, "--site", site)
    consortium.enrol("compute", "--compute")
    consortium.enrol("user", "--user", USER)
    consortium.enrol("colleague", "--user", "ben")
    consortium.run("invite", "--identity", ADMIN, "--site", MISTYPED)
    consortium.hire("a", "--review all")
    consortium.hire("b")
    consortium.hire("compute")
    return coordinator


def check(consortium: Consortium, viewer: Viewer) -> None:
    browser, coordinator = viewer.browser, prepare(consortium)
    _, researcher = consortium.dashboard("researcher", "--identity user")
    at_site, steward = consortium.dashboard("steward", "--identity a --store a.store")

    viewer.open(researcher)
    viewer.sees("No run is in progress", "no worker is connected", MISTYPED)
    consortium.submit()
    viewer.sees("to answer request 1")
    consortium.submit()
    viewer.sees(f"Run 2: {NAME}", USER, "waits for site `c`", "to answer request 2")
    browser.evaluate("document.querySelector('#stages-2 summary').click()")
    consortium.hire("c")
    eventually(lambda: "waits for site `c`" not in viewer.text(), viewer.text)
    assert browser.evaluate("document.getElementById('stages-2').open"), "an update closed it"
    viewer.never_got("Open invitations", "Approve")
    viewer.inspect("researcher")

    viewer.open(steward)
    viewer.sees(f"Request 1: {NAME}", "Request 2", USER, "What would leave", "coordinator version")
    assert browser.evaluate("document.title").startswith("(2 waiting)")
    viewer.never_got("Runs in progress", "leidne", ">b<")
    viewer.inspect("site-waiting")
    browser.click_and_reply("[data-action='approve/1']", None)
    assert USER in browser.click_and_reply("[data-action='decline/1']", REASON)
    viewer.sees(REASON)
    browser.click_and_reply("[data-action='approve/2']", "")
    viewer.sees("No request waits", "What has left")
    consortium.run("results", "2", "--identity", "user")
    requests = json.loads(consortium.run("requests", "--store", "a.store", "--json"))["requests"]
    assert [request["state"] for request in requests] == ["declined", "approved"]
    viewer.sees(*requests[1]["left"])
    viewer.inspect("site-answered")

    viewer.open(consortium.dashboard("administrator", f"--identity {ADMIN}")[1])
    viewer.sees("Open invitations", f"site {MISTYPED}", "done", REASON)
    viewer.inspect("administrator")

    viewer.open(consortium.dashboard("colleague", "--identity colleague")[1])
    viewer.sees("Ended runs", "failed")
    viewer.never_got("consent")
    consortium.run("revoke", "ben", "--identity", ADMIN)
    viewer.sees("was revoked")
    viewer.never_got("Ended runs")

    viewer.open(steward)
    coordinator.kill()
    viewer.sees("cannot reach the coordinator", REASON)
    at_site.kill()
    viewer.sees("This page is out of date")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--keep", type=Path, help="a folder for pictures of the pages")
    arguments = parser.parse_args()
    if arguments.keep:
        arguments.keep.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        browser = Chromium(scratch / "profile", width=1120)
        stack.callback(browser.close)
        check(
            Consortium(arguments.binary.resolve(), scratch, stack), Viewer(browser, arguments.keep)
        )
    print("dashboard: passed")


if __name__ == "__main__":
    main()
