"""One of Debian's kernels under QEMU's software emulation, with the tests and a build on its disk."""

import dataclasses
import re
import shlex
import subprocess
import tarfile
import tempfile
from pathlib import Path

from rig.paths import BUILD, CACHE, REPOSITORY


@dataclasses.dataclass(frozen=True)
class Machine:
    emulator: str
    console: str
    build: Path


MACHINES = {
    "amd64": Machine("qemu-system-x86_64 -machine q35 -cpu qemu64", "ttyS0", BUILD),
    # With pointer authentication, as on Grace, by an algorithm that is quick to emulate.
    "arm64": Machine(
        "qemu-system-aarch64 -machine virt -cpu max,pauth-impdef=on,sve=off", "ttyAMA0", BUILD / "arm64"
    ),
}
PROGRAMS = ["faultline", "libfaultline_marks.so", "service-profiler", "sim"]


@dataclasses.dataclass(frozen=True)
class Guest:
    architecture: str
    release: str
    cgroups: str
    yama: int
    has_epan: bool = False

    @property
    def name(self):
        return f"{self.architecture}-{self.release}{'-epan' * self.has_epan}"

    @property
    def files(self):
        return CACHE / f"guest-{self.architecture}"

    def make_disk(self, directory, command):
        with tarfile.open(directory / "project.tar", "w") as archive:
            archive.add(REPOSITORY / "tests", "tests")
            for name in PROGRAMS:
                archive.add(MACHINES[self.architecture].build / name, f"build/{name}")
        (directory / "plan").write_text(
            f"CGROUPS={self.cgroups} YAMA={self.yama}\nrun() {{ {shlex.join(command)}; }}\n"
        )
        (directory / "init").symlink_to(Path(__file__).with_name("init.sh"))
        subprocess.run(["cp", "--sparse=always", self.files / "root.img", directory], check=True)
        subprocess.run(
            ["/usr/sbin/debugfs", "-w", "-f", "-", "root.img"],
            input="".join(f"write {name} {name}\n" for name in ["project.tar", "plan", "init"]).encode(),
            cwd=directory,
            capture_output=True,
            check=True,
        )

    def boot_command(self, directory):
        machine = MACHINES[self.architecture]
        emulator, *flags = machine.emulator.split()
        if self.has_epan:
            subprocess.run([REPOSITORY / "tests/setup.sh", "new-qemu"], check=True)
            emulator = CACHE / "qemu/usr/bin" / emulator
        return [
            *[emulator, *flags],
            *["-accel", "tcg", "-m", "2048", "-nodefaults", "-no-reboot"],
            *["-display", "none", "-serial", "stdio", "-kernel", self.files / f"vmlinuz-{self.release}"],
            *["-drive", f"file={directory}/root.img,format=raw,if=none,id=root,cache=unsafe"],
            *["-device", "nvme,drive=root,serial=root", "-append"],
            f"console={machine.console} root=/dev/nvme0n1 rootwait rw init=/init loglevel=3 panic=-1 "
            "mitigations=off cryptomgr.notests",
        ]

    def run(self, command, seconds):
        """Shows what the command prints. True if it succeeded and the kernel never warned."""
        passed = False
        with tempfile.TemporaryDirectory(prefix="faultline-guest-") as directory:
            self.make_disk(Path(directory), command)
            words = ["timeout", "--foreground", str(seconds), *self.boot_command(directory)]
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
            with subprocess.Popen(words, text=True, errors="replace", **streams) as emulator:
                for line in emulator.stdout:
                    print(line, end="", flush=True)
                    passed |= bool(re.fullmatch(r"guest: status 0, taint 0\n", line))
        return passed
