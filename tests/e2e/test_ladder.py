"""The runner of `make test-gpu`, tried on the stand-ins so that a GPU's time is not spent on its own bugs."""

import subprocess

import pytest

from rig.device_state import empty_core
from rig.node import FAULT
from rig.paths import FAULTLINE, JOB, REPOSITORY
from rig.process import Process

WITH_KERNEL = {"repeat", "arm", "arm-core", "attach", "decode"}


@pytest.mark.parametrize("has_bpf", [True, False])
def test_ladder_reports_each_rung_and_falls_back_without_bpf(node, has_bpf):
    (node.directory / "core").write_bytes(empty_core())
    hide_btf = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /sys/kernel/btf && exec "$@"', "sh"]
    flags = ["--faultline", FAULTLINE, "--debugger", node.cuda_gdb(), "--output", node.directory / "out"]
    case = ["--settle", 3, "--case", f"fault={JOB} init wait {' '.join(FAULT)}"]
    command = [
        *hide_btf * (not has_bpf),
        "/usr/bin/python3",
        REPOSITORY / "tests/gpu/ladder.py",
        *flags,
        *case,
    ]
    env = {"SIM_DEBUGGABLE": "1", "SIM_CORE": str(node.directory / "core")}

    ladder = node.keep(Process(command, env=env, stdin=subprocess.DEVNULL))
    assert ladder.finish() == 0, ladder.stdout + ladder.stderr
    rows = {line.split()[1]: line for line in ladder.stdout.splitlines() if line.startswith("fault ")}
    assert len(rows) == (9 if has_bpf else 2)
    assert all("device_fault" in row for row in rows.values()), rows
    assert {rung for rung, row in rows.items() if "gather" in row} == WITH_KERNEL & set(rows)
