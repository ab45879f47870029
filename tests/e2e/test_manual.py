"""The manual's links lead somewhere, its commands exist, and its screens are what they print.
The screens that need PyTorch or a cluster are checked in tests/real."""

import functools
import re
import signal
import subprocess

import pytest

from rig.cgroup import inside, limited_cgroup
from rig.manual import (
    KUBERNETES,
    PAGES,
    README,
    SYMPTOMS,
    examples,
    follow,
    into_log,
    on_node,
    sections,
    shows,
)
from rig.node import GDB, faultline
from rig.paths import JOB, LIBCUDA, REPOSITORY
from rig.xid import LOST_GPU

FLAGS = ["--node", "gpu-1", "--library", LIBCUDA]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def links(page):
    """The file and the anchor of each link within the project."""
    targets = re.findall(r"\]\(([^)\s]+)\)", page.read_text())
    parts = [target.partition("#") for target in targets if "://" not in target]
    return [((page.parent / path).resolve() if path else page, anchor) for path, _, anchor in parts]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), flags=re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def code(page):
    """The page's indented lines, and what it has between backticks."""
    text = page.read_text()
    return re.findall(r"^    (?:\$ )?(\S.*)", text, flags=re.M) + re.findall(r"`([^`\n]+)`", text)


@functools.cache
def flags_of(command):
    result = faultline(command, "--help")
    assert result.returncode == 0, result.stderr
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", result.stdout)) | {"--help"}


@each_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = [
        (path, anchor)
        for path, anchor in links(page)
        if not path.exists() or anchor and anchor not in anchors(path)
    ]
    assert broken == []


def test_every_page_can_be_reached_from_the_readme():
    reached = [README]
    for page in reached:
        reached += {path for path, _ in links(page) if path in PAGES} - set(reached)
    assert set(reached) == set(PAGES)


def test_the_pages_that_the_code_names_exist():
    search = ["grep", "-rIohE", r"\bdocs/[a-z/-]+\.md", "Makefile", "bpf", "user", "tests", "deploy"]
    named = set(subprocess.check_output(search, cwd=REPOSITORY, text=True).split())
    assert {name for name in named if REPOSITORY / name not in PAGES} == set()


@each_page
def test_every_command_flag_and_make_target_exists(page):
    makefiles = [REPOSITORY / "Makefile", *REPOSITORY.glob("*/*.mk")]
    targets = re.findall(r"^([\w-]+):", "".join(path.read_text() for path in makefiles), flags=re.M)
    for line in code(page):
        for command, rest in re.findall(
            r"(?:^|sudo |-- |[|;&] |build/)faultline ([a-z][a-z-]*)([^|#;&]*)", line
        ):
            flags = re.findall(r"(?<= )--?[a-z][\w-]*", rest.split(" -- ")[0])
            assert set(flags) <= flags_of(command), line
        assert set(re.findall(r"(?:^|sudo |&& )make ([a-z][\w-]*)", line)) <= set(targets), line


def test_the_reference_has_every_command_and_every_flag_of_run():
    words = set(re.findall(r"[\w-]+", " ".join(code(REPOSITORY / "docs/reference/commands.md"))))
    commands = set(re.findall(r"^  ([a-z][a-z-]*)  ", faultline("--help").stdout, flags=re.M))
    flags = set(re.findall(r"^  (--[\w-]+)", faultline("run", "--help").stdout, flags=re.M))
    assert "why" in commands and "--quota" in flags
    assert (commands | flags) - words == set()


def test_every_section_with_a_screen_has_a_test():
    tests = "".join(path.read_text() for path in REPOSITORY.glob("tests/*/test_*.py"))
    followed = set(re.findall(r'follow\(\s*\w+,\s*"(.*?)"', tests))
    for page in README, SYMPTOMS, KUBERNETES, REPOSITORY / "docs/slurm.md":
        assert {heading for heading, text in sections(page).items() if examples(text)} <= followed


def test_a_screen_may_differ_in_times_and_ids_but_not_in_codes_or_words():
    printed = "failed at 03:07:12 UTC (4 min ago)  incident 7f3a91c2d04e\nRank 2 got CUDA 700.\nWHERE pid 5\n"
    assert shows(printed, ["failed at 10:00:00 UTC (1 s ago)  incident 0123456789ab", "...", "WHERE pid 77"])
    assert shows(printed, ["...", "Rank 2 got ..."])
    for wrong in "Rank 1 got CUDA 700.", "Rank 2 got CUDA 719.", "Rank 2 got":
        assert not shows(printed, ["...", wrong])
    assert not shows(printed, ["Rank 2 got CUDA 700."])


def test_exit_137(node):
    node.start_agent(*FLAGS)
    job = inside([limited_cgroup(node, 96 << 20)], [JOB, "init", "probed", "eat"])

    assert (
        node.start("bash", "-c", '"$@"; exit', "bash", *job, **into_log(node)).finish()
        == 128 + signal.SIGKILL
    )
    follow(SYMPTOMS, "Exit 137", on_node(node))


def test_xid_79(node):
    node.start_agent(*FLAGS, *GDB)
    job = node.start_probed("init", "sync", "wait", "launch=fault:719", "sync").waiting()

    node.log(*LOST_GPU)
    job.proceed().finish()
    (node.directory / "kernel.log").write_text(node.kmsg.read_text())
    follow(SYMPTOMS, "Xid 79", on_node(node))
    assert "Xid 79" in faultline("why", node.directory / "ticket.tar.gz").stdout


@pytest.mark.parametrize("agent_is_late", [False, True])
def test_a_hang_with_no_message(node, agent_is_late):
    if not agent_is_late:
        node.start_agent(*FLAGS)
    for rank in range(4):
        steps = ["wait"] if rank == 2 else ["launch=busy:600000", "say=waiting", "sync"]
        node.start_job(f"init={rank}", *steps, env={"RANK": str(rank)}).waiting()
    if agent_is_late:
        node.start_agent(*FLAGS)

    follow(SYMPTOMS, "It hangs with no message", on_node(node))
