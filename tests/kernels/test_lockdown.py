"""A kernel's lockdown can be raised but never lowered, so only a guest runs this, and runs it last."""

import subprocess
from pathlib import Path

from rig.node import FAILED, FAULT, faultline

LOCKDOWN = Path("/sys/kernel/security/lockdown")


def test_only_the_confidentiality_mode_stops_the_agent(node):
    assert Path("/plan").exists(), "this is no guest"
    subprocess.run(["mount", "-t", "securityfs", "none", LOCKDOWN.parent], check=True)
    LOCKDOWN.write_text("integrity")
    node.start_agent("--escalate", "off")
    assert node.start_probed("init", *FAULT).finish() == FAILED
    assert node.final_incident()["error"]["code"] == 700

    LOCKDOWN.write_text("confidentiality")
    refused = faultline("run", "--cgroup", node.cgroup.path, "--state-dir", node.state)
    assert refused.returncode == 1
    assert "boot with lockdown=integrity" in refused.stderr
