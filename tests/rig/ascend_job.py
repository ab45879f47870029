"""Runs tests/sim/ascend_job.py."""

from rig.paths import BUILD, LIBASCENDCL, REPOSITORY

CANN = BUILD / "sim/cann"
RUNTIME = CANN / "libruntime.so"


def start_ascend(node, *statements, library=LIBASCENDCL, **options):
    script = REPOSITORY / "tests/sim/ascend_job.py"
    job = node.start("/usr/bin/python3", script, library, RUNTIME, *statements, **options).waiting()
    node.stuck()
    return job.proceed()
