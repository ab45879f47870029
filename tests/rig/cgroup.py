"""A cgroup of the test's own, below the one that the tests run in."""

import contextlib
import os
import signal
import uuid
from pathlib import Path

from rig.process import wait_for


def own_cgroups():
    """This process's directory in each hierarchy, by controller; "" names cgroup v2."""
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    found = {}
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        name = controllers.split(",")[0]
        for _, place, kind, options, *_ in mounts:
            if (kind == "cgroup" and name in options.split(",")) if name else kind == "cgroup2":
                found[name] = Path(place + path)
    return found


class Cgroup:
    def __init__(self):
        self.name = f"faultline-test-{uuid.uuid4().hex[:8]}"
        self.path = self.make("")

    def make(self, controller):
        path = own_cgroups()[controller] / self.name
        path.mkdir(exist_ok=True)
        return path

    def close(self):
        """Ends what is left in it, in every hierarchy where the test or runc made it."""
        for parent in own_cgroups().values():
            for directory, _, _ in os.walk(parent / self.name, topdown=False):
                wait_for(lambda directory=directory: remove(Path(directory)), f"{directory} to empty")


def remove(directory):
    with contextlib.suppress(OSError):
        for pid in (directory / "cgroup.procs").read_text().split():
            os.kill(int(pid), signal.SIGKILL)
        directory.rmdir()
    return not directory.exists()


def limited_cgroup(node, limit):
    is_v1 = "memory" in own_cgroups()
    path = node.cgroup.make("memory" if is_v1 else "")
    (path / ("memory.limit_in_bytes" if is_v1 else "memory.max")).write_text(str(limit))
    (path / ("memory.swappiness" if is_v1 else "memory.swap.max")).write_text("0")
    return path


def inside(cgroups, command):
    """The command line that runs the command in those cgroups' directories, under the same pid."""
    moves = "".join(f"echo $$ > {path}/cgroup.procs && " for path in cgroups)
    return ["sh", "-c", moves + 'exec "$@"', "sh", *command]
