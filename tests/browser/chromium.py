"""Headless Chromium, driven through the DevTools protocol on a pipe. It opens no port."""

import base64
import json
import subprocess
from pathlib import Path
from typing import Any

FLAGS = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--hide-scrollbars",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--remote-debugging-pipe",
]
DIALOG = "Page.javascriptDialogOpening"


class Chromium:
    def __init__(self, profile: Path, width: int = 860) -> None:
        self.width = width
        self.expects_dialog = False
        # It reads commands from descriptor 3 and answers on 4.
        launch = 'exec timeout 1800 chromium "$@" 3<&0 4>&1 >/dev/null 2>&1'
        self.process = subprocess.Popen(
            ["sh", "-c", launch, "sh", *FLAGS, f"--user-data-dir={profile}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        )
        self.unread = bytearray()
        self.events: list[dict[str, Any]] = []
        self.session: dict[str, str] = {}
        tab = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **tab)
        for domain in ["Page", "Network", "Log", "Runtime"]:
            self.call(f"{domain}.enable")
        screen = {"width": width, "height": 1000, "deviceScaleFactor": 1}
        self.call("Emulation.setDeviceMetricsOverride", mobile=False, **screen)

    def receive(self) -> Any:
        assert self.process.stdout
        while (end := self.unread.find(0)) < 0:
            if not (more := self.process.stdout.read(1 << 20)):
                raise RuntimeError("Chromium stopped")
            self.unread += more
        message = json.loads(self.unread[:end])
        del self.unread[: end + 1]
        if "method" in message:
            self.events.append(message)
        if message.get("method") == DIALOG:
            if not self.expects_dialog:
                raise RuntimeError(f"the page opened a dialog: {message['params']}")
            self.expects_dialog = False
        return message

    def call(self, method: str, **params: Any) -> Any:
        assert self.process.stdin
        command = {"id": 1, "method": method, "params": params} | self.session
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        while "id" not in (answer := self.receive()):
            pass
        if "error" in answer:
            raise RuntimeError(f"{method}: {answer['error']}")
        return answer["result"]

    def load(self, page: Path) -> list[str]:
        """Returns everything that the page logged or requested."""
        self.open(page.as_uri())
        return self.noise(page.as_uri())

    def open(self, url: str) -> None:
        self.events.clear()
        self.call("Page.navigate", url=url)
        while all(event["method"] != "Page.loadEventFired" for event in self.events):
            self.receive()
        self.evaluate("document.fonts.ready")

    def noise(self, home: str) -> list[str]:
        """What the page has logged since it was opened, and what it requested outside `home`."""
        noise = []
        for event in self.events:
            method, params = event["method"], event["params"]
            if method == "Network.requestWillBeSent":
                url = params["request"]["url"]
                if not url.startswith((home, "data:")):
                    noise.append(f"requested {url}")
            elif method.endswith(("entryAdded", "consoleAPICalled", "exceptionThrown")):
                noise.append(f"logged {params}")
        return noise

    def click_and_reply(self, selector: str, reply: str | None) -> str:
        """Clicks something that opens a dialog, and returns its question. `None` cancels it."""
        self.expects_dialog = True
        self.evaluate(f"setTimeout(() => document.querySelector({json.dumps(selector)}).click())")
        while self.expects_dialog:
            self.receive()
        dialog = next(event for event in reversed(self.events) if event["method"] == DIALOG)
        self.call("Page.handleJavaScriptDialog", accept=reply is not None, promptText=reply or "")
        return str(dialog["params"]["message"])

    def evaluate(self, script: str) -> Any:
        answer = self.call(
            "Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def screenshot(self, top: int, height: int) -> bytes:
        clip = {"x": 0, "y": top, "width": self.width, "height": height, "scale": 1}
        shot = self.call("Page.captureScreenshot", clip=clip, captureBeyondViewport=True)
        return base64.b64decode(shot["data"])

    def pdf(self) -> bytes:
        return base64.b64decode(self.call("Page.printToPDF")["data"])

    def close(self) -> None:
        self.session = {}
        self.call("Browser.close")
        self.process.communicate()
