"""A runc container on a read-only overlay that holds only what its programs load."""

import json
import re
import shutil
import subprocess
import uuid
from pathlib import Path

from rig.cgroup import own_cgroups
from rig.process import Process, wait_for

USER = 4321


class Container:
    def __init__(self, directory, cgroup):
        self.id = uuid.uuid4().hex * 2
        self.directory = directory / self.id[:8]
        self.image = self.directory / "image"
        self.cgroup = cgroup
        self.process = None
        for name in ["image/proc", "image/dev", "base", "rootfs"]:
            (self.directory / name).mkdir(parents=True)

    def add(self, source, place):
        target = self.image / str(place).lstrip("/")
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, target)
        return target

    def add_program(self, source, place):
        """Adds the libraries that it links as well: the system's at their own paths, the rest beside it."""
        self.add(source, place)
        for library in re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", source], text=True)):
            is_system = library.startswith(("/lib", "/usr/lib"))
            self.add(library, library if is_system else Path(place).parent / Path(library).name)

    def specification(self, command, env, mounts):
        is_hybrid = len(own_cgroups()) > 1
        parent = self.cgroup.name if is_hybrid else "/" + str(self.cgroup.path.relative_to("/sys/fs/cgroup"))
        return {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs"},
            "process": {
                "args": command,
                "cwd": "/",
                "env": [f"{name}={value}" for name, value in env.items()],
                "user": {"uid": USER, "gid": USER},
                "capabilities": {},
                "noNewPrivileges": True,
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs", "options": ["mode=755"]},
                *mounts,
            ],
            "linux": {
                "cgroupsPath": f"{parent}/{self.id}",
                "namespaces": [{"type": kind} for kind in ["pid", "mount", "network", "ipc", "uts"]],
            },
        }

    def start(self, *command, env=None, mounts=()):
        specification = self.specification(list(command), env or {}, mounts)
        (self.directory / "config.json").write_text(json.dumps(specification))
        # The overlay lives in a mount namespace that ends with runc.
        script = (
            "mount -t overlay overlay -o ro,lowerdir=image:base rootfs && "
            f"exec runc --root state run --pid-file pid {self.id}"
        )
        self.process = Process(["unshare", "--mount", "sh", "-c", script], cwd=self.directory)
        return self.process

    @property
    def pid(self):
        wait_for((self.directory / "pid").exists, "the container's pid")
        return int((self.directory / "pid").read_text())

    def close(self):
        if self.process:
            self.process.close()
