"""A machine for real servers to run on: PID, mount, network and cgroup namespaces of the test's own."""

import json
import shutil
import subprocess
from pathlib import Path

from rig.cgroup import Cgroup, inside, own_cgroups
from rig.paths import REPOSITORY
from rig.process import PATIENCE, Process, descendants, wait_for


class Machine:
    def __init__(self, directory, name, address):
        self.directory = directory
        self.name = name
        self.address = address
        self.cgroup = Cgroup()
        self.servers = {}
        self.init = None
        self.env = {}

    def isolate(self, beside=None):
        """Machines beside each other share one network."""
        self.cgroups = [self.cgroup.make(controller) for controller in own_cgroups()]
        for path in self.cgroups:
            for name in ["cpuset.cpus", "cpuset.mems"] if (path / "tasks").exists() else []:
                if (path / name).exists():
                    (path / name).write_text((path.parent / name).read_text())
        network = ["nsenter", "-t", str(beside.pid), "-n"] if beside else ["unshare", "-n"]
        unshare = ["unshare", "-mpuiC", "--fork", "--kill-child", "--mount-proc"]
        script = [REPOSITORY / "tests/rig/machine.sh", self.directory, self.address, self.name]
        self.init = Process(inside(self.cgroups, [*network, *unshare, *script]))
        wait_for(lambda: (self.directory / "isolated").exists() or self.init.popen.poll() is not None)
        assert (self.directory / "isolated").exists(), self.init.stderr
        self.pid = descendants(self.init.pid)[0]
        self.root = Path(f"/proc/{self.pid}/root")

    def enter(self, command):
        return inside(
            self.cgroups,
            ["nsenter", "-t", str(self.pid), *(f"-{kind}" for kind in "nmpuiC"), *map(str, command)],
        )

    def attempt(self, *command, **options):
        return subprocess.run(
            self.enter(command), env=self.env, capture_output=True, text=True, timeout=3 * PATIENCE, **options
        )

    def run(self, *command, **options):
        result = self.attempt(*command, **options)
        assert result.returncode == 0, f"{command}: {result.stdout}{result.stderr}"
        return result.stdout

    def serve(self, *command):
        with (self.directory / f"{command[0]}.log").open("a") as log:
            self.servers[command[0]] = subprocess.Popen(
                self.enter(command), env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def write(self, name, content):
        path = self.directory / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def close(self):
        for server in self.servers.values():
            server.kill()
            server.wait()
        if self.init:
            self.init.close()
        self.cgroup.close()
        shutil.rmtree(self.directory)
