"""Headless Chromium with no network, driven through its DevTools pipe."""

import base64
import contextlib
import json
import os
import select
import signal
import subprocess
import tempfile

from rig.process import PATIENCE, wait_for

FLAGS = ["--headless", "--no-sandbox", "--disable-gpu", "--remote-debugging-pipe", "--hide-scrollbars"]


class Browser:
    def __init__(self):
        self.home = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        # Chromium takes commands on descriptor 3 and answers on 4.
        command = [
            "unshare",
            "--net",
            "sh",
            "-c",
            'exec chromium "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1',
            "sh",
        ]
        self.popen = subprocess.Popen(
            [*command, *FLAGS, f"--user-data-dir={self.home.name}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "HOME": self.home.name, "TMPDIR": self.home.name},
            bufsize=0,
            start_new_session=True,
        )
        self.unread, self.calls, self.target, self.events = b"", 0, {}, []
        tab = self.call("Target.createTarget", url="about:blank")
        self.target = self.call("Target.attachToTarget", targetId=tab["targetId"], flatten=True)
        for domain in ("Runtime", "Network", "Log"):
            self.call(f"{domain}.enable")
        self.resize(1200, 800)

    def call(self, method, **params):
        self.calls += 1
        message = {"id": self.calls, "method": method, "params": params, **self.target}
        self.popen.stdin.write(json.dumps(message).encode() + b"\0")
        while True:
            while b"\0" not in self.unread:
                assert select.select([self.popen.stdout], [], [], PATIENCE)[0], "Chromium does not answer"
                data = self.popen.stdout.read(1 << 20)
                assert data, "Chromium has ended"
                self.unread += data
            text, self.unread = self.unread.split(b"\0", 1)
            answer = json.loads(text)
            if answer.get("id") == self.calls:
                assert "result" in answer, answer
                return answer["result"]
            self.events.append(answer)

    def resize(self, width, height):
        self.call(
            "Emulation.setDeviceMetricsOverride",
            width=width,
            height=height,
            deviceScaleFactor=1,
            mobile=False,
        )

    def evaluate(self, script):
        answer = self.call("Runtime.evaluate", expression=script, returnByValue=True, awaitPromise=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def settle(self):
        self.evaluate(
            "new Promise((go) => requestAnimationFrame(() => requestAnimationFrame(() => setTimeout(go))))"
        )

    def open(self, path):
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        wait_for(lambda: self.evaluate("location.href + document.readyState") == f"{path.as_uri()}complete")
        self.settle()
        return self

    def texts(self, selector):
        return self.evaluate(
            f"[...document.querySelectorAll({json.dumps(selector)})].map((one) => one.textContent)"
        )

    def text(self):
        """What a person sees, which leaves out whatever is folded away."""
        return self.evaluate("document.body.innerText")

    def locate(self, selector, text=""):
        return self.evaluate(
            f"{{ const one = [...document.querySelectorAll({json.dumps(selector)})]"
            f".find((one) => one.textContent.includes({json.dumps(text)}));"
            "one.scrollIntoView({block: 'nearest'}); one.getBoundingClientRect().toJSON() }"
        )

    def drag(self, selector, start, end, text="", modifiers=0):
        """Between two shares of the element's width."""
        box = self.locate(selector, text)
        for kind, share in [("mousePressed", start), ("mouseMoved", end), ("mouseReleased", end)]:
            place = {"x": box["x"] + share * box["width"], "y": box["y"] + box["height"] / 2}
            self.call(
                "Input.dispatchMouseEvent",
                type=kind,
                button="left",
                clickCount=1,
                modifiers=modifiers,
                **place,
            )
        self.settle()

    def click(self, selector, text=""):
        self.drag(selector, 0.5, 0.5, text)

    def complaints(self):
        """Exceptions, errors on the console, dialogs, and requests for anything but the page itself."""
        self.settle()
        signs = ("Runtime.exceptionThrown", "Log.entryAdded", "Page.javascriptDialogOpening")
        requests = [event for event in self.events if event["method"] == "Network.requestWillBeSent"]
        return [event for event in self.events if event["method"] in signs] + requests[1:]

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.communicate()
        self.home.cleanup()
