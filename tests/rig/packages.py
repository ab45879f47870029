"""What the make targets for packages build, and roots in which to run it."""

import functools
import os
import subprocess

from rig.cgroup import inside
from rig.paths import BUILD, REPOSITORY

DIST = BUILD / "dist"


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout + result.stderr


def make(*words, directory=REPOSITORY):
    clean = {name: text for name, text in os.environ.items() if not name.startswith("MAKE")}
    run("make", "-s", f"-j{os.cpu_count()}", *words, cwd=directory, env=clean)


@functools.cache
def make_dist(arch):
    make("dist", f"DIST_ARCH={arch}")


def download(ending, arch="x86_64"):
    """One of the files of `make dist`."""
    make_dist(arch)
    return max(DIST.glob(f"faultline*{ending}"), key=os.path.getmtime)


def in_root(node, root, shared, *command, namespaces=()):
    """The command line that runs the command as PID 1 there. What it writes lasts as long as the node."""
    unshare = ["unshare", "--mount", "--pid", "--cgroup", *namespaces, "--kill-child"]
    enter = [REPOSITORY / "tests/rig/enter_root.sh", root, node.directory, *shared, "--"]
    return inside([node.cgroup.path], [*unshare, *enter, *command])
