"""Debian's Slurm on two nodes, with the shipped epilog and health check."""

import contextlib
import json
import tempfile
from pathlib import Path

import pytest

from rig.manual import follow
from rig.node import FAILED, FAULT
from rig.paths import REPOSITORY
from rig.process import wait_for
from rig.slurm import JOB_CGROUPS, SCRIPTS, USERS, Slurm
from rig.xid import LOST_GPU, OTHER_GPU, double_bit_error

PAGE = REPOSITORY / "docs/slurm.md"
MIB = 1 << 20
FAILS = ["probed", "init", *FAULT]
CAUSE = "a kernel accessed an illegal address (CUDA 700)"


@contextlib.contextmanager
def cluster_with(extra=""):
    directory = Path(tempfile.mkdtemp(prefix="faultline-slurm-"))
    directory.chmod(0o755)
    cluster = Slurm(directory)
    try:
        cluster.start(extra)
        yield cluster
    finally:
        print(cluster.logs())
        cluster.close()


@pytest.fixture(scope="module")
def shared_cluster():
    with cluster_with() as cluster:
        yield cluster


@pytest.fixture
def slurm(shared_cluster):
    """No test may leave a node drained, as a failed epilog would."""
    yield shared_cluster
    shared_cluster.run("scancel", "--partition=all")
    shared_cluster.await_idle()


def failing_job(slurm):
    return " ".join([str(slurm.job), *FAILS])


def srun(slurm, user, *words, status=FAILED, **options):
    """Runs a job on the first node to the end of its epilog, and returns its id."""
    process = slurm.start_as(user, "srun", "--nodelist=gpu-1", *words, **options)
    assert process.finish() == status, process.stderr
    job = slurm.latest_job()
    slurm.await_end(job)
    return job


def report_of(slurm, user, job):
    return slurm.home(user) / f"faultline-{job}.out"


def test_a_failed_srun_is_one_incident_with_its_job_step_and_rank(slurm):
    """The ranks clear their variables of Slurm's, so only their cgroup names the job and the step."""
    node = slurm.nodes[0]
    task = (
        "export RANK=$SLURM_PROCID; unset SLURM_JOB_ID SLURM_JOBID SLURM_STEP_ID SLURM_STEPID; "
        f"[ $RANK = 2 ] && exec {slurm.job} probed init sync wait {' '.join(FAULT)}; "
        f"exec {slurm.job} probed init sync say=waiting sleep=600000"
    )
    steps = f"srun -n1 true </dev/null; srun --unbuffered --kill-on-bad-exit sh -c '{task}'"
    run = slurm.start_as("alice", "salloc", "--nodelist=gpu-1", "--nodes=1", "--ntasks=4", "sh", "-c", steps)

    assert run.expect("waiting", 4).popen.stdin.write(b"\n") and run.finish() != 0
    job = slurm.latest_job()
    slurm.await_end(job)
    [incident] = node.incidents("--job", job)
    process = incident["process"]
    assert (process["slurm_job"], process["slurm_step"], process["rank"]) == (job, "1", 2)
    assert (incident["kind"], process["uid"]) == ("device_fault", USERS["alice"])
    others = incident["processes"][1:]
    assert sorted(other["rank"] for other in others if other["consequence"]) == [0, 1, 3]
    assert json.loads(node.run("faultline", "why", job, "--json"))["id"] == incident["id"]
    follow(PAGE, "Find out why a job failed", slurm.as_in_manual(job))
    follow(PAGE, "Tell a job's owner the cause", slurm.as_in_manual(job))
    report = report_of(slurm, "alice", job)
    assert (report.stat().st_uid, report.stat().st_mode & 0o777) == (USERS["alice"], 0o600)


def test_a_job_in_a_sluid_cgroup_gets_its_number_from_slurmstepd(slurm):
    """This Slurm predates SLUIDs, so a task of root's moves to such a cgroup, and claims another number."""
    cgroup = f"{JOB_CGROUPS}/slurmstepd.scope/sEKNKTV3WPV500/step_0/user/task_0"
    task = f"mkdir -p {cgroup}; echo $$ >{cgroup}/cgroup.procs; SLURM_JOB_ID=7 {failing_job(slurm)}; exit $?"

    assert (
        slurm.nodes[0].attempt("srun", "--nodelist=gpu-1", "--chdir=/run", "sh", "-c", task).returncode
        == FAILED
    )
    job = slurm.latest_job()
    slurm.await_end(job)
    process = json.loads(slurm.run("faultline", "why", job, "--json"))["process"]
    assert (process["slurm_job"], process["slurm_sluid"]) == (job, "sEKNKTV3WPV500")


def test_steps_that_run_side_by_side_fail_apart(slurm):
    go = slurm.home("alice") / "go"
    task = f"until [ -e {go} ]; do sleep 0.1; done | {slurm.job} probed init wait {' '.join(FAULT)}"
    step = f"srun --exact --ntasks=1 --unbuffered sh -c '{task}' &"
    job = slurm.sbatch("alice", f"{step}\n{step}\nwait", "--nodelist=gpu-1", "--nodes=1", "--ntasks=2")
    output = slurm.home("alice") / f"slurm-{job}.out"

    wait_for(lambda: output.exists() and output.read_text().count("waiting") == 2, "both steps")
    go.touch()
    slurm.await_end(job)
    incidents = slurm.nodes[0].incidents("--job", job)
    assert sorted(incident["process"]["slurm_step"] for incident in incidents) == ["0", "1"]


def test_each_node_adds_its_cause_to_a_batch_jobs_own_output(slurm):
    job = slurm.sbatch(
        "alice",
        f"echo began; srun {failing_job(slurm)}",
        "--nodes=2",
        "--job-name=train",
        "--output=log %x-%j.txt",
    )

    slurm.await_end(job)
    output = (slurm.home("alice") / f"log train-{job}.txt").read_text()
    assert output.startswith("began\n")
    for rank, node in enumerate(slurm.nodes):
        [incident] = node.incidents("--job", job)
        assert output.count(f"(incident {incident['id']})\nCAUSE    Rank {rank} lost its GPU") == 1
    assert not report_of(slurm, "alice", job).exists()

    gather = f"srun --nodelist=gpu-[1-2] --ntasks-per-node=1 faultline bundle {job}"
    assert "FIRST    Of 2 nodes" in slurm.run(
        "env", "-C", slurm.directory / "gpu-1", "sh", "-c", f"{gather} && faultline why faultline-*.tar.gz"
    )


def test_each_task_of_an_array_is_told_in_its_own_output(slurm):
    job = slurm.sbatch("alice", failing_job(slurm), "--array=1-2", "--nodelist=gpu-2")

    slurm.await_end(job)
    for task in [1, 2]:
        output = (slurm.home("alice") / f"slurm-{job}_{task}.out").read_text()
        assert (output.count(CAUSE), output.count("step batch")) == (1, 1)


def test_a_job_that_succeeds_gets_nothing(slurm):
    before = set(slurm.home("bob").iterdir())

    srun(slurm, "bob", slurm.job, "probed", "init", "sync", status=0)
    assert set(slurm.home("bob").iterdir()) == before


def test_a_job_cannot_claim_anothers_id_and_is_not_told_of_its_neighbour(slurm):
    program = slurm.directory / "bobs-secret"
    program.symlink_to(slurm.job)
    holds = [program, "probed", "init", f"alloc={3584 * MIB}", "wait"]
    neighbour = slurm.start_as("bob", "srun", "--nodelist=gpu-1", "--unbuffered", *holds).expect("waiting")
    bobs = slurm.latest_job()
    claims = ["env", f"SLURM_JOB_ID={bobs}", f"SLURM_JOBID={bobs}"]

    job = srun(slurm, "alice", *claims, "SIM_MEMORY=1000", slurm.job, "probed", "init", f"alloc={1024 * MIB}")
    [incident] = slurm.nodes[0].incidents("--job", job)
    assert "bobs-secret" in incident["summary"]
    report = report_of(slurm, "alice", job).read_text()
    assert "Others held 3.5 GiB." in report and "BLAME    Neighbour" in report
    assert "bobs-secret" not in report and bobs not in report
    neighbour.popen.stdin.write(b"\n")
    assert neighbour.finish() == 0
    slurm.await_end(bobs)
    assert not report_of(slurm, "bob", bobs).exists()


def test_the_report_has_the_owners_rights_and_not_roots(slurm):
    """The job turns its output into a link to a file of root's, in a folder that only root can write."""
    roots = slurm.directory / "roots-file"
    roots.write_text("as it was\n")
    output = slurm.home("alice") / "linked.out"
    script = f"ln -sf {roots} {output}; {failing_job(slurm)}"

    job = slurm.sbatch("alice", script, f"--output={output}", "--nodes=1", directory=slurm.directory)
    slurm.await_end(job)
    assert roots.read_text() == "as it was\n"
    assert not list(slurm.directory.glob("faultline-*"))
    assert CAUSE in report_of(slurm, "alice", job).read_text()


def test_the_epilog_leaves_the_node_in_service_whatever_goes_wrong(slurm):
    slurm.config.write_text("no-such-setting = 1\n")
    try:
        job = srun(slurm, "alice", slurm.job, *FAILS)
    finally:
        slurm.config.write_text("")

    assert not report_of(slurm, "alice", job).exists()
    slurm.await_idle()


def test_without_the_health_check_no_node_is_drained(slurm):
    node = slurm.nodes[1]
    node.log(*LOST_GPU)
    wait_for(lambda: node.incidents("--kind", "hardware"), "the incident")

    slurm.await_end(slurm.sbatch("bob", "true", "--nodelist=gpu-2"))
    assert node.attempt("faultline", "slurm-health").returncode == 1
    slurm.await_idle()


def test_the_health_check_drains_for_hardware_alone_and_once():
    check = f"{SCRIPTS}/health-check"
    with cluster_with(f"HealthCheckProgram={check}\nHealthCheckInterval=1") as slurm:
        node, other = slurm.nodes

        def states_after_a_check():
            node.run("env", "-i", f"SLURMD_NODENAME={node.name}", check)
            return slurm.states()

        srun(slurm, "alice", slurm.job, *FAILS)
        srun(slurm, "alice", slurm.job, "probed", "init", "launch=fault:214", "sync")
        assert [incident["blame"] for incident in node.incidents()] == ["software", "hardware"]
        slurm.await_idle()
        assert states_after_a_check() == ["idle", "idle"]

        node.log(*LOST_GPU)
        wait_for(lambda: slurm.states() == ["drained", "idle"], "slurmd's own check to drain the node")
        follow(PAGE, "Drain a node whose GPU has failed", slurm.as_in_manual(slurm.latest_job()))
        states_after_a_check()
        slurm.run("scontrol", "update", f"NodeName={node.name}", "State=RESUME")
        slurm.await_idle()
        assert states_after_a_check() == ["idle", "idle"]

        slurm.run("scontrol", "update", f"NodeName={other.name}", "State=DRAIN", "Reason=new cable")
        other.log(double_bit_error(OTHER_GPU))
        wait_for(lambda: slurm.reason(other).startswith(f"new cable; faultline: GPU {OTHER_GPU}"), "a reason")
