"""Ascend's arithmetic overflows, and the upkeep of their dumps."""

import json

import pytest

from rig.ascend_files import dump_file, new_buffer
from rig.ascend_job import start_ascend
from rig.node import timeline
from rig.paths import line_of

WINDOW = ["--window", "400ms"]


@pytest.mark.parametrize("form", ["", "ForStream"])
def test_a_registration_that_is_taken_down_is_no_incident(node, form):
    node.start_agent(*WINDOW)
    cycle = [f"register('{form}')", "train([0] * 3)", f"unregister('{form}')", "free()", "destroy()"]
    assert start_ascend(node, *cycle * 3).finish() == 0
    assert node.final_incidents() == []


def test_a_failed_registration_is_reported_with_its_mode_and_line(node):
    node.start_agent()
    assert (
        start_ascend(
            node, "register(mode=1)", "register(mode=2)", "free()", "unregister()", "free()"
        ).finish()
        == 0
    )

    incident = node.final_incident()
    assert (incident["kind"], incident["error"]["api"], incident["error"]["code"]) == (
        "overflow_dump",
        "rtDebugRegister",
        507029,
    )
    assert (incident["overflow_dump"]["problem"], incident["overflow_dump"]["mode"]) == (
        "registration_failed",
        "atomic_overflow",
    )
    assert incident["site"]["function"] == "register"
    assert (
        "overflow dumps (aicore_overflow) on for a model: buffer 0x7f0000000000, stream 9, task 1"
        in timeline(incident)
    )


@pytest.mark.parametrize(
    ("ending", "is_on", "unfreed"),
    [
        (["destroy()", "wait()"], True, 2),
        (["unregister()", "free(1)", "wait()"], False, 1),
        (["unregister()", "acl.aclrtResetDevice(0)"], False, 2),
        (["free()"], True, 0),
    ],
)
def test_a_model_that_ends_without_releasing_its_buffers_is_reported(node, ending, is_on, unfreed):
    node.start_agent(*WINDOW)
    start_ascend(node, "register()", *ending)

    dump = node.await_incident()["overflow_dump"]
    assert (dump["problem"], dump["registered"], len(dump["unfreed"])) == ("not_released", is_on, unfreed)
    assert (dump["mode"], dump["buffer"], dump["stream"], dump["task"]) == ("all", "0x7f0000000000", 9, 1)


def test_a_loss_scalers_overflows_are_counted_once_and_are_no_incident(node):
    node.start_agent(*WINDOW)
    scaler = "train([207003] * 16 + ([0] * 39 + [207016]) * 5)"
    job = start_ascend(node, "register()", "wait()", scaler, "wait()", "unregister()", "free()").waiting()
    node.stuck()
    job.proceed().waiting()

    [process] = json.loads(node.read("top", "--json"))
    assert (process["overflows"], process["errors"], process["calls"]["aclrtSynchronizeStream"]) == (
        21,
        0,
        216,
    )
    assert job.proceed().finish() == 0
    assert node.final_incidents() == []


@pytest.mark.parametrize(
    ("start", "layer", "api"),
    [
        ("pass", "acl.aclrtSynchronizeStream", "aclrtSynchronizeStream"),
        ("register('ForStream')", "runtime.rtStreamSynchronize", "rtStreamSynchronize"),
    ],
)
def test_overflow_that_persists_is_an_incident(node, start, layer, api):
    node.start_agent(*WINDOW)
    start_ascend(node, start, f"train([207016] * 9999, {layer})", cwd=node.directory)

    incident = node.await_incident()
    assert (incident["kind"], incident["error"]["api"], incident["error"]["code"]) == (
        "overflow",
        api,
        207016,
    )
    assert incident["site"]["line"] == line_of("sim/ascend_job.py", "a step's wait")
    assert incident["overflow"]["codes"] >= 32
    assert [one["for"] for one in incident["overflow"]["registrations"]] == ["stream"] * (start != "pass")
    assert node.final_incident()["paused_ms"] == 0


def test_a_static_models_dumps_are_noticed_kept_and_name_the_operator(node):
    folder = node.directory / "dumps/20260301025131/0/model/4/0"
    folder.mkdir(parents=True)
    template = node.directory / "template"
    template.write_bytes(dump_file(new_buffer(stream=9, task=31)))
    (folder / "Exp.layer3_exp.31.9.1700000000500000").write_bytes(b"its inputs")
    node.start_agent(*WINDOW)
    start_ascend(
        node,
        "register()",
        f"dump('{folder}', '{template}', 9999)",
        env={"ASCEND_DUMP_PATH": str(node.directory / "dumps")},
    )

    incident = node.await_incident()
    assert (incident["kind"], "error" in incident) == ("overflow", False)
    assert "The first operator was layer3_exp (Exp)" in incident["summary"]
    kept = node.state / incident["overflow"]["dumps"][0]["stored"]
    assert kept.read_bytes() == template.read_bytes()
    assert json.loads(node.read("decode", kept, "--json"))["task"] == 31
