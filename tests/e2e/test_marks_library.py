"""The library under the service profiler's name, with no agent: its config file, limits and callbacks."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest

from rig.marks import LIBRARY, OURS, Job, service_job
from rig.process import wait_for

ABI = [
    "StartSpanWithName",
    "StartSpan",
    "MarkSpanAttr",
    "EndSpan",
    "MarkEvent",
    "SpanEndEx",
    "MarkEventEx",
    "StartServerProfiler",
    "StopServerProfiler",
    "IsEnable",
    "IsValidDomain",
    "AddMetaInfo",
    "GetProfPath",
    "GetAclTaskTimeLevel",
    "GetAclProfAicoreMetrics",
    "GetTorchProfStepNum",
    "GetTorchProfStack",
    "GetTorchProfModules",
    "GetTorchProfilerEnable",
    "SetProfilerCurrentStep",
    "GetProfilerCurrentStep",
    "RegisterProfilerStartCallback",
    "RegisterProfilerStopCallback",
    "RegisterProfilerStartMetricCallback",
    "RegisterProfilerStopMetricCallback",
]
LOG_CALLBACKS = """
log = []
for kind in ["Stop", "StopMetric", "Start", "StartMetric"]:
    register(kind, lambda kind=kind: log.append(kind))
"""
GETTERS = """[lib.GetAclTaskTimeLevel(), lib.GetAclProfAicoreMetrics(), lib.GetTorchProfStepNum(),
lib.GetTorchProfStack(), lib.GetTorchProfModules(), lib.GetTorchProfilerEnable()]"""


def rewrite(job, **config):
    draft = job.config.with_suffix(".new")
    draft.write_text(json.dumps(config))
    draft.rename(job.config)


def test_it_exports_the_three_interfaces_and_needs_only_libc():
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", LIBRARY], text=True).split()
    assert set(symbols) == {*ABI, "InitializeInjectionNvtx2", "InitInjectionMstx", "faultline_marks_version"}
    needed = re.findall(r"NEEDED.*\[(.*)\]", subprocess.check_output(["readelf", "-d", LIBRARY], text=True))
    assert [name for name in needed if not name.startswith("ld-linux")] == ["libc.so.6"]


def test_with_no_config_it_is_off_and_has_no_thread_or_descriptor(node):
    job = Job(node, OURS)
    before = job("os.listdir('/proc/self/fd')")
    job("from ms_service_profiler import *")
    assert "faultline-marks" not in Path(f"/proc/{job.pid}/maps").read_text()
    assert job("[lib.IsEnable(0), lib.IsValidDomain(b'any')]") == [False, True]
    assert job(GETTERS) == [b"L0", 1, 0, False, False, False]
    assert job("os.listdir('/proc/self/fd')") == before
    assert len(os.listdir(f"/proc/{job.pid}/task")) == 1


def test_the_file_sets_level_domains_and_what_the_getters_say(node):
    config = {
        "enable": 1,
        "prof_dir": "/data/prof",
        "profiler_level": " detailed ",
        "domain": " Request ; KVCache;",
        "acl_task_time": 3,
        "acl_prof_task_time_level": "L1;10",
        "aclprofAicoreMetrics": "ACL_AICORE_MEMORY_UB",
        "torch_prof_step_num": 4,
        "torch_prof_stack": True,
        "nested": {"enable": 0},
    }
    job = service_job(node, config)
    assert job("[lib.IsEnable(level) for level in (10, 30, 31)]") == [True, True, False]
    domains = "[lib.IsValidDomain(name) for name in (b'Request', b'KVCache', b'Req', b'Requests', b'')]"
    assert job(domains) == [True, True, False, False, False]
    assert job(GETTERS) == [b"L1", 5, 4, True, False, True]
    assert re.fullmatch(rb"/data/prof/\d{4}-\d{4}/", job("lib.GetProfPath()"))


def test_a_missing_file_is_made_and_then_followed_with_callbacks(node):
    job = service_job(node, env={"SERVICE_PROF_CONFIG_PATH": node.directory / "config.json"})
    assert json.loads(job.config.read_text())["enable"] == 0
    job(LOG_CALLBACKS)
    rewrite(job, enable=1)
    wait_for(lambda: job("log") == ["Start"])
    rewrite(job, enable=1, metric_enable=True, profiler_level="VERBOSE")
    wait_for(lambda: job("log") == ["Start", "StartMetric"])
    assert job("[lib.IsEnable(20), lib.IsEnable(40)]") == [True, False]
    rewrite(job, enable=0)
    wait_for(lambda: job("log") == ["Start", "StartMetric", "Stop", "StopMetric"])
    assert not job("lib.IsEnable(10)")
    assert job.process.stderr == ""


def test_the_job_can_start_and_stop_collection_itself(node):
    job = service_job(node)
    job(LOG_CALLBACKS + "lib.StartServerProfiler()")
    wait_for(lambda: job("log == ['Start'] and lib.IsEnable(20)"))
    job("lib.StopServerProfiler()")
    wait_for(lambda: job("log == ['Start', 'Stop'] and not lib.IsEnable(20)"))


def test_the_time_limit_turns_the_file_off_and_keeps_the_rest_of_it(node):
    text = b'\xef\xbb\xbf{\r\n  "timelimit": 1, // brief\r\n  "enable": 1\r\n}\r\n'
    job = service_job(node, text)
    wait_for(lambda: job.config.read_bytes() == text.replace(b'"enable": 1', b'"enable": 0'))
    assert not job("lib.IsEnable(20)")
    rewrite(job, enable=1)
    wait_for(lambda: job("lib.IsEnable(20)"))


def test_the_step_limit_holds_to_the_step(node):
    job = service_job(node, {"enable": 1, "profiler_step_num": 3})
    steps = "[(lib.SetProfilerCurrentStep(step), lib.IsEnable(20))[1] for step in range(1, 5)]"
    assert job(steps) == [True, True, False, False]
    assert job("lib.GetProfilerCurrentStep()") == 4
    wait_for(lambda: json.loads(job.config.read_text())["enable"] == 0)


@pytest.mark.parametrize(
    "text, complaint",
    [
        (b'{"enable": true}', "only the number 1 turns it on"),
        (b'{"enable": "1"}', "only the number 1 turns it on"),
        (b'{"enable": 1,', "collection is off: parse error"),
        (b"[1]", "must hold a JSON object"),
        ('{"enable": 1}'.encode("utf-16"), "not UTF-8"),
        (b'{"timelimit": "30s"}', "timelimit is ignored"),
        (b'{"profiler_level": "LOUD"}', "profiler_level is ignored"),
    ],
)
def test_a_wrong_file_leaves_it_off_and_says_why_in_one_line(node, text, complaint):
    job = service_job(node, text)
    assert not job("lib.IsEnable(10)")
    assert job.process.expect(complaint).stderr.count("\n") == 1


def test_a_forked_child_follows_the_file_by_itself(node):
    job = service_job(node, {"enable": 0})
    job("if not (child := os.fork()):\n while not lib.IsEnable(20): time.sleep(0.01)\n os._exit(7)")
    rewrite(job, enable=1)
    assert job("os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])") == 7


def test_null_arguments_and_a_file_size_limit_do_no_harm(node):
    job = Job(node, OURS, prefix=["prlimit", "--fsize=4096"])
    job("import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); from ms_service_profiler import *")
    nulls = """
lib.SpanEndEx(None, None, None, lib.StartSpanWithName(None)); lib.MarkSpanAttr(None, 99); lib.EndSpan(12345)
lib.MarkEvent(None); lib.MarkEventEx(None, None, None); lib.AddMetaInfo(None, None); lib.IsValidDomain(None)
"""
    assert job(nulls)
    assert service_job(node)(nulls)
