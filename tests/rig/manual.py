"""Reads the manual's pages, and runs their examples.

An example is an indented line that begins with "$ ", and the screen below it. A screen shows the first
lines that the command prints, and "..." stands for whole lines, or for a part of one, that were left out.
"""

import re
import shlex
import time
from typing import NamedTuple

from rig.node import faultline
from rig.paths import REPOSITORY
from rig.process import PATIENCE

README = REPOSITORY / "README.md"
SYMPTOMS = REPOSITORY / "docs/symptoms.md"
KUBERNETES = REPOSITORY / "docs/kubernetes.md"
PAGES = [README, *sorted((REPOSITORY / "docs").rglob("*.md"))]

# What differs from one run to the next. Codes, ranks, device memory and all words must agree.
VARYING = [
    r"(\d{4}-)?\d\d-\d\d \d\d:\d\d:\d\d|\d\d:\d\d:\d\d",
    r"\b[0-9a-f]{12}\b|\b[0-9a-f]{8}-[0-9a-f-]{27}\b",
    r"(?<=llama-)\d-\w{5}|(?<=faultline-)\w{5}\b|(?<=faultline-test-)\w+",
    r"(?<=pid )\d+|(?<=Process )\d+|(?<=THREAD )\d+|(?<=[Ll]ine )\d+|(?<=\w:)\d+(?=[ :,.]|$)",
    r"[-+]?\d+(\.\d+)? ?(ms|s|min)\b",
    r"[\d.]+%|\d+ of \d+ steps|\d+(?= [a-z ]+ a second)|(?<=gdb )[\d.]+",
]


class Example(NamedTuple):
    command: str
    screen: list


def sections(page):
    """The text below each heading of the first two levels, by that heading."""
    parts = re.split(r"^##? (.*)\n", page.read_text(), flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def examples(text):
    found = re.findall(r"^    \$ (.*)\n((?:    (?!\$ ).*\n|\n(?=    (?!\$ )))*)", text, flags=re.M)
    return [Example(command, screen.splitlines()) for command, screen in found]


def comparable(lines):
    squeezed = (" ".join(line.split()) for line in lines)
    return [re.sub("|".join(VARYING), "#", line) for line in squeezed if line]


def shows(printed, screen):
    pattern = "".join(
        r"(.*\n)*?" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + r"\n"
        for line in comparable(screen)
    )
    return bool(re.match(pattern, "".join(f"{line}\n" for line in comparable(printed.splitlines()))))


def follow(page, heading, run):
    """Runs the section's examples. A job may not have got as far as its screen, so each is tried again."""
    found = examples(sections(page)[heading])
    assert found, f"no example under {heading}"
    for command, screen in found:
        deadline = time.monotonic() + PATIENCE
        while not agrees(result := run(command), screen):
            assert time.monotonic() < deadline, f"$ {command}\n{result.stdout}{result.stderr}"
            time.sleep(0.2)


def agrees(result, screen):
    """Status 1 is also how `analyze` says that it found a leak, which its screen then shows."""
    return result.returncode in ((0, 1) if screen else (0,)) and shows(result.stdout, screen)


def on_node(node, pid=None):
    """Runs commands in the node's folder, which stands for the home folder too, and on its own store."""

    def run(command):
        filled = command.removeprefix("sudo ").replace("PID", str(pid)).replace("~", str(node.directory))
        program, name, *words = shlex.split(filled)
        assert program in ("faultline", "build/faultline"), command
        store = [] if name == "analyze" else ["--state-dir", node.state]
        return faultline(name, *store, *words, cwd=node.directory)

    return run


def into_log(node, name="train.log"):
    log = node.keep((node.directory / name).open("a"))
    return {"stdout": log, "stderr": log}
