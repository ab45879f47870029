"""What the benchmarks share."""

import os
import re
import statistics
import tempfile
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from rig.node import Node

ROUNDS = int(os.environ.get("ROUNDS", 7))


@contextmanager
def fresh_node():
    with tempfile.TemporaryDirectory() as directory, closing(Node(Path(directory))) as node:
        yield node


def descriptor_infos(pid):
    infos = ""
    for path in Path(f"/proc/{pid}/fdinfo").iterdir():
        with suppress(OSError):
            infos += path.read_text()
    return infos


def map_bytes(pid):
    sizes = re.findall(r"^map_type:.*?^memlock:\s+(\d+)", descriptor_infos(pid), re.MULTILINE | re.DOTALL)
    return sum(map(int, sizes))


def report(name, samples, unit, target=None, is_least=False):
    median = statistics.median(samples)
    is_met = target is None or (median >= target if is_least else median <= target)
    verdict = "" if target is None else f"  target {target:.3g}: {'met' if is_met else 'MISSED'}"
    print(f"{name:<52}{median:9.4g} {unit:<3}({min(samples):.4g} to {max(samples):.4g}){verdict}", flush=True)


def rounds(measure, *arguments):
    return [measure(*arguments) for _ in range(ROUNDS)]
