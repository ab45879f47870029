import subprocess
import sys

import pytest

from rig.paths import REPOSITORY

SOURCE = """
volatile int count;
%s __attribute__((noinline)) int leaf(int by) { return count += by; }
static __attribute__((noinline)) int middle(int by) { return leaf(by) * 3; }
__attribute__((section("uprobe"))) int program(void) { return middle(count) + %s; }
"""


@pytest.mark.parametrize(
    "linkage, second_call, passes",
    [
        ("static", "leaf(count)", False),
        ('__attribute__((visibility("hidden")))', "leaf(count)", False),
        ("", "leaf(count)", True),
        ("static", "middle(count)", True),
    ],
)
def test_a_function_that_is_not_verified_alone_has_one_depth(tmp_path, linkage, second_call, passes):
    compiler = ["clang", "-O2", "-target", "bpf", "-xc", "-c", "-", "-o", tmp_path / "a.o"]
    subprocess.run(compiler, input=SOURCE % (linkage, second_call), text=True, check=True)

    checker = [sys.executable, REPOSITORY / "tests/check_call_depths.py", tmp_path / "a.o"]
    result = subprocess.run(checker, capture_output=True, text=True)
    assert (result.returncode == 0) == passes
    assert ("program > middle > leaf" in result.stderr) != passes
