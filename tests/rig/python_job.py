"""Runs tests/sim/train.py under some Python, and says what its stacks should be."""

from rig.paths import LIBCUDA, REPOSITORY, line_of

SCRIPT = REPOSITORY / "tests/sim/train.py"
OUTER = [
    ("<lambda>", line_of("sim/train.py", "yield from")),
    ("batches", line_of("sim/train.py", "yield from")),
    ("main", line_of("sim/train.py", "for result in")),
    ("<module>", len(SCRIPT.read_text().splitlines())),
]
IN_SYNCHRONIZE = [("__call__", line_of("sim/train.py", "return cuda.cuStreamSynchronize")), *OUTER]
IN_CRASH = [("__call__", line_of("sim/train.py", "string_at")), *OUTER]


def start_training(node, python, ending):
    job = node.start(python, SCRIPT, LIBCUDA, ending).waiting()
    node.stuck()
    return job.proceed()


def own_frames(holder):
    return [
        (frame["function"], frame["line"]) for frame in holder["python_stack"] if frame["file"] == str(SCRIPT)
    ]
