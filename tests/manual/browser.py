"""Headless Chromium, driven through its debugging pipe, with no network but loopback."""

import json
import os
import select
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

_PATIENCE = 1200  # seconds
_FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--disable-dev-shm-usage"),
    *("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--remote-debugging-pipe"),
]
_LOOKS = (Path(__file__).parent / "looks.js").read_text()
# A zoomable plot unpacks its data after the page has loaded, and then replaces its still picture.
_LOOK = """(async () => {
  const waiting = () => document.querySelectorAll("figure.zoom:not(:has(canvas))");
  for (let i = 0; i < 2000 && waiting().length; i++) await new Promise((done) => setTimeout(done, 50));
  return {
    title: document.title,
    text: document.body.textContent,
    tags: [...document.querySelectorAll("*")].map((element) => element.localName),
    links: [...document.links].map((link) => link.href),
    flaws: looks.flaws(document.body),
    broken: waiting().length + [...document.images].filter((image) => !image.naturalWidth).length,
  };
})()"""


@dataclass
class Page:
    title: str
    text: str
    tags: list[str]
    links: list[str]
    broken: int
    """Pictures and plots that did not appear."""
    flaws: list[str]
    """What a reader could not read, as looks.js finds it."""
    errors: list[str]
    requests: list[str]
    """For anything but the page itself and the data in it."""

    def assert_sound(self):
        found = (self.errors, self.requests, self.broken, self.flaws)
        assert found == ([], [], 0, []), found


class Browser:
    def __init__(self, program, profile):
        as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
        # Chromium reads commands from descriptor 3, and answers on 4.
        command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null', "sh", program, *_FLAGS, *as_root]
        self._process = subprocess.Popen(
            [*command, f"--user-data-dir={profile}", "about:blank"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            bufsize=0,
        )
        self._received, self._events, self._sent = b"", [], 0

    def close(self):
        with self._process as process:
            process.terminate()

    @contextmanager
    def tab(self, url, width=1280, height=900, offline=False):
        """Yield a function that runs JavaScript in the loaded page, with looks.js, and awaits its value."""
        target = self._call("Target.createTarget", url="about:blank")["targetId"]
        session = self._call("Target.attachToTarget", targetId=target, flatten=True)["sessionId"]

        def run(expression):
            found = self._call(
                "Runtime.evaluate", session, expression=expression, awaitPromise=True, returnByValue=True
            )
            assert "exceptionDetails" not in found, found["exceptionDetails"]
            return found["result"].get("value")

        run.call = lambda method, **params: self._call(method, session, **params)
        try:
            for domain in ("Page", "Runtime", "Log", *(["Network"] if offline else [])):
                run.call(f"{domain}.enable")
            if offline:
                limits = {"latency": 0, "downloadThroughput": -1, "uploadThroughput": -1}
                run.call("Network.emulateNetworkConditions", offline=True, **limits)
            screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 600}
            run.call("Emulation.setDeviceMetricsOverride", **screen)
            run.call("Emulation.setFocusEmulationEnabled", enabled=True)  # a hidden tab draws no frames
            run.call("Page.addScriptToEvaluateOnNewDocument", source=_LOOKS)
            self._events = []
            assert "errorText" not in run.call("Page.navigate", url=url)
            while not self._seen("Page.loadEventFired"):
                self._events.append(self._next())
            yield run
        finally:
            self._call("Target.closeTarget", targetId=target)

    def open(self, path, width=1280):
        with self.tab(path.absolute().as_uri(), width, offline=True) as run:
            found = run(_LOOK)
        errors = [
            *(json.dumps(event["exceptionDetails"]) for event in self._seen("Runtime.exceptionThrown")),
            *(json.dumps(e["args"]) for e in self._seen("Runtime.consoleAPICalled") if e["type"] == "error"),
            *(e["entry"]["text"] for e in self._seen("Log.entryAdded") if e["entry"]["level"] == "error"),
        ]
        wanted = [event["request"]["url"] for event in self._seen("Network.requestWillBeSent")]
        requests = [each for each in wanted[1:] if not each.startswith("data:")]
        return Page(**found, errors=errors, requests=requests)

    def _seen(self, method):
        return [event["params"] for event in self._events if event.get("method") == method]

    def _call(self, method, session=None, **params):
        self._sent += 1
        message = {"id": self._sent, "method": method, "params": params}
        self._process.stdin.write(
            json.dumps(message | ({"sessionId": session} if session else {})).encode() + b"\0"
        )
        while (answer := self._next()).get("id") != self._sent:
            self._events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def _next(self):
        while b"\0" not in self._received:
            assert select.select([self._process.stdout], [], [], _PATIENCE)[0], "Chromium does not answer"
            piece = self._process.stdout.read(1 << 20)
            assert piece, "Chromium has ended"
            self._received += piece
        message, _, self._received = self._received.partition(b"\0")
        return json.loads(message)
