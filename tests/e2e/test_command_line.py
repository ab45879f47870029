"""Help, suggestions, colour and completion, and what a user without root is told."""

import contextlib
import os
import pty
import re
import shlex
import shutil
import subprocess

import pytest

from rig.node import FAILED, FAULT, faultline
from rig.paths import FAULTLINE, JOB, REPOSITORY
from rig.process import PATIENCE, Process, wait_for

NOBODY = 65534
COLOUR = re.compile(r"\x1b\[[0-9;]+m")
COMMANDS = re.findall(r"^  ([a-z][a-z-]*) ", faultline("--help").stdout, re.MULTILINE)


def on_terminal(*words, **variables):
    """What the command prints on a terminal."""
    master, slave = pty.openpty()
    command = [FAULTLINE, *map(str, words)]
    with (
        subprocess.Popen(command, stdout=slave, env={"TERM": "xterm", **variables}),
        open(master, "rb", 0) as end,
    ):
        os.close(slave)
        output = b""
        with contextlib.suppress(OSError):  # a terminal's end of file is an error
            while data := end.read(65536):
                output += data
    return output.decode().replace("\r\n", "\n")


def test_help_lists_the_commands_by_task_each_with_an_example_of_its_own():
    tasks = [part.splitlines() for part in faultline("--help").stdout.split("\n\n") if "\n  $ " in part]

    assert sum(len(lines) - 2 for lines in tasks) == len(COMMANDS) > len(tasks) > 1
    for title, *rows, example in tasks:
        assert title.endswith(":")
        assert re.search(r"faultline (\S+)", example)[1] in [row.split()[0] for row in rows]


@pytest.mark.parametrize("command", COMMANDS)
def test_a_commands_help_says_what_it_needs_and_has_examples_that_it_accepts(command):
    text = faultline(command, "--help").stdout
    examples = re.findall(
        rf"^  .*?\bfaultline {command}\b(.*?)(?:$|  | \| | && )", text.split("Examples:")[1], re.M
    )

    assert re.search(r"^Needs: (no )?root", text, re.MULTILINE)
    assert examples
    for example in examples:
        flags = shlex.split(re.sub(r"\$\(.*\)", "7", example.split(" -- ")[0]))
        assert faultline(command, *flags, "--help").returncode == 0, example


@pytest.mark.parametrize(
    "words, advice",
    [
        ("wyh", "did you mean `faultline why`?"),
        ("incident", "did you mean `faultline incidents`?"),
        ("Doctor", "did you mean `faultline doctor`?"),
        ("analyse", "did you mean `faultline analyze`?"),
        ("memory", "did you mean `faultline mem`?"),
        ("--verison", "did you mean `faultline version`?"),
        ("help stuk", "did you mean `faultline stuck`?"),
        ("frobnicate", "; see faultline --help"),
        ("x" * 500, "; see faultline --help"),
        ("--json why", "flags follow the command"),
        ("why --thread", "did you mean --threads?"),
        ("incidents --snice=2d", "unknown flag --snice; did you mean --since?"),
        ("doctor --max_pause 3s", "did you mean --max-pause?"),
        ("why -json", "did you mean --json?"),
        ("why --json=yes", "; see --help"),
        ("why --quota 1G", "; see --help"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistyped_word_gets_a_suggestion_only_if_one_is_close(words, advice):
    result = faultline(*words.split())

    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert advice in result.stderr


def test_a_mistyped_setting_gets_a_suggestion(tmp_path):
    (tmp_path / "config").write_text("hang-afer = 5m\n")

    assert "did you mean hang-after?" in faultline("incidents", "--config", tmp_path / "config").stderr


def test_only_a_terminal_gets_colour_and_a_job_cannot_add_any(node):
    program = node.directory / "\x1b[2Jx"
    program.symlink_to(JOB)
    steps = ["probed", "init", "err=\x1b[35mpink\x1b]0;title\x07", *FAULT]
    assert node.run_under_agent(["--escalate", "off"], [program, *steps]).finish() == FAILED
    store = ["--state-dir", node.state]

    def without_age(text):
        return re.sub(r"\(\d+ s ago\)", "", text)

    for words in [["why", *store], ["incidents", *store], ["jobs", *store], ["--help"], ["why", "--help"]]:
        plain = without_age(faultline(*words, env={"TERM": "xterm"}).stdout)
        coloured = without_age(on_terminal(*words, NO_COLOR=""))
        assert "\x1b" not in plain and "\x1b[35m" not in coloured
        assert coloured != plain == COLOUR.sub("", coloured)
        assert without_age(on_terminal(*words, NO_COLOR="1")) == plain
        assert without_age(on_terminal(*words, TERM="dumb")) == plain
    assert "\x1b[1;31mCAUSE" in on_terminal("why", *store)
    assert r"\x1b[2Jx" in on_terminal("why", *store)
    assert "\x1b" not in on_terminal("why", "--json", *store)


@pytest.mark.parametrize("command", COMMANDS)
def test_without_root_a_command_works_or_says_that_it_needs_root(node, command):
    program = shutil.copy(FAULTLINE, node.directory)
    node.state.mkdir(0o700)
    own = node.directory / "own"
    own.mkdir()
    os.chown(own, NOBODY, NOBODY)
    (own / "job.log").write_text("RuntimeError: CUDA error: an illegal memory access was encountered\n")
    (own / "trace.json").write_text(
        '{"traceEvents": [{"ph": "i", "name": "[memory]", "ts": 1, "pid": 1, "tid": 1, "args": {"Addr": 4096,'
        ' "Bytes": 512, "Total Allocated": 512, "Total Reserved": 512, "Device Type": 1, "Device Id": 0}}]}'
    )
    sleeper = node.keep(Process(["sleep", "1000"], user=NOBODY))
    store = f"--state-dir {node.state}"
    words = {
        "run": f"{store} -- true",
        "record": f"{store} -o leaks_dump_1.db -- true",
        "profile": f"{store} {sleeper.pid} --duration 1s",
        "attach": f"{store} {sleeper.pid} --now --check-dir logs --ilog-file results",
        "arm": f"{store} -- true",
        "decode": "job.log",
        "analyze": "trace.json",
        "import": "trace.json",
    }.get(command, store)

    result = subprocess.run(
        [program, command, *words.split()],
        user=NOBODY,
        cwd=own,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    needs_root = "Needs: root" in faultline(command, "--help").stdout
    assert (result.returncode != 0, "sudo" in result.stdout + result.stderr) == (needs_root, needs_root), (
        result
    )


@pytest.mark.parametrize(
    "typed, completed",
    [
        ("slurm-h", "slurm-health"),
        ("help inc", "help incidents"),
        ("doctor --hang", "doctor --hang-after"),
        ("import --output_", "import --output_path"),
        ("run --launches al", "run --launches always"),
        ("run --probes=en", "run --probes=entry"),
        ("arm --print s", "arm --print slurm"),
        ("decode job", "decode job.log"),
        ("run -- python --hang", "run -- python --hang"),
    ],
)
def test_tab_completes_in_an_interactive_bash(tmp_path, completion, typed, completed):
    (tmp_path / "job.log").touch()
    (tmp_path / "rc").write_text(f'{completion}\nPS1=ready; faultline() {{ echo "$*" >line; exit; }}\n')
    master, slave = pty.openpty()
    terminal = {"stdin": slave, "stdout": slave, "stderr": slave, "start_new_session": True}
    env = {"TERM": "dumb", "HOME": tmp_path}

    with subprocess.Popen(["/bin/bash", "--rcfile", "rc", "-i"], cwd=tmp_path, env=env, **terminal) as bash:
        os.close(slave)
        wait_for(lambda: b"ready" in os.read(master, 4096), "the prompt")
        os.write(master, f"faultline {typed}\t\n".encode())
        bash.wait(PATIENCE)
    os.close(master)
    assert (tmp_path / "line").read_text() == f"{completed}\n"


@pytest.fixture(scope="module")
def completion():
    return subprocess.check_output([REPOSITORY / "deploy/completion.sh", FAULTLINE], text=True)
