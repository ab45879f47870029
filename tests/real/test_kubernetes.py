"""The chart on a real API server, kubelet and containerd, with real Prometheus and the stand-in driver."""

import json
import os
import re
import shlex
import signal
import subprocess
import tempfile
import time
from pathlib import Path
from urllib.parse import quote

import pytest

from rig import xid
from rig.container import Container
from rig.kubernetes import API, NODE, Cluster
from rig.manual import KUBERNETES, follow
from rig.node import FAILED, FAULT, await_probes, functions
from rig.paths import BUILD, CHART, FAULTLINE, JOB, REPOSITORY, SERVERS
from rig.process import descendants, state_of, wait_for

IMAGE = "localhost/trainer:1"
CAUSE = "a kernel accessed an illegal address (CUDA 700)"
HELM = ["faultline", CHART, "-n", "faultline", "--wait", "--timeout=100s"]


def load_images(cluster):
    subprocess.run(
        ["make", "-s", "image-root", f"DEBUGGER={SERVERS}/usr/bin/gdb"], cwd=REPOSITORY, check=True
    )
    containerfile = REPOSITORY / "deploy/Containerfile"
    cluster.load_image("localhost/faultline:0.1.0", containerfile, BUILD, "--build-arg=FILES=gathered")
    files = Container(cluster.directory, None)
    files.add_program(JOB, "/app/job")
    files.add_program("/bin/sleep", "/bin/sleep")
    for name, program in [(IMAGE, ["/app/job"]), ("localhost/pause:1", ["/bin/sleep", "infinity"])]:
        recipe = cluster.write("Containerfile", f"FROM scratch\nCOPY . /\nENTRYPOINT {json.dumps(program)}\n")
        cluster.load_image(name, recipe, files.image)


def start_prometheus(cluster):
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(CHART / "files/alerts.yaml")],
        "scrape_configs": [
            {"job_name": "faultline", "honor_labels": True, "file_sd_configs": [{"files": ["targets.json"]}]}
        ],
    }
    cluster.write("targets.json", [{"targets": [f"{agent_pod(cluster)['status']['podIP']}:9835"]}])
    cluster.serve(
        "prometheus",
        f"--config.file={cluster.write('prometheus.json', config)}",
        "--storage.tsdb.path=/var/lib/prometheus",
        "--web.listen-address=127.0.0.1:9090",
    )


@pytest.fixture(scope="module")
def cluster():
    cluster = Cluster(Path(tempfile.mkdtemp(prefix="faultline-cluster-")))
    try:
        cluster.start()
        (cluster.directory / "bin").mkdir()
        (cluster.directory / "bin/kubectl-faultline").symlink_to(FAULTLINE)
        load_images(cluster)
        cluster.start_node()
        cluster.run("kubectl", "create", "namespace", "ml")
        wait_for(lambda: cluster.get("nodes")["items"], "the node")
        cluster.run("helm", "install", *HELM, "--create-namespace")
        wait_for(lambda: is_ready(agent_pod(cluster)), "the agent")
        start_prometheus(cluster)
        yield cluster
        print(cluster.attempt("kubectl", "logs", "-n", "faultline", "daemonset/faultline").stdout)
    except BaseException:
        print(cluster.attempt("kubectl", "describe", "pods,nodes", "-A").stdout)
        for log in cluster.directory.glob("*.log"):
            print(log.name, log.read_text()[-2000:])
        raise
    finally:
        cluster.close()


def agent_pod(cluster):
    pods = cluster.get("pods", "-n", "faultline")["items"]
    return pods[0] if len(pods) == 1 else None


def is_ready(pod):
    return pod and {"Ready": "True"}.items() <= conditions(pod, "status").items()


def conditions(thing, member):
    return {condition["type"]: condition.get(member) for condition in thing["status"].get("conditions", [])}


def pod_spec(name, steps):
    container = {"name": "trainer", "image": IMAGE, "args": [f"say={name}", "init", *steps], "stdin": True}
    return {"restartPolicy": "Never", "securityContext": {"runAsUser": 4321}, "containers": [container]}


def start_pod(cluster, name, steps, annotations=None):
    metadata = {"name": name, "namespace": "ml", "annotations": annotations or {}}
    cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(name, steps)})


def start_job(cluster, name, steps, pods=1):
    spec = {"completions": pods, "parallelism": pods, "template": {"spec": pod_spec(name, steps)}}
    limits = {"completionMode": "Indexed", "backoffLimitPerIndex": 0}
    metadata = {"name": name, "namespace": "ml"}
    cluster.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec | limits})


def await_processes(cluster, name, count=1):
    wait_for(lambda: len(cluster.find(f"say={name}")) == count, f"the processes of {name}")
    return cluster.find(f"say={name}")


def await_monitored(cluster, name, count=1):
    pids = await_processes(cluster, name, count)
    for pid in pids:
        await_probes(pid)
    cluster.run(FAULTLINE, "stuck")
    return pids


def proceed(pid):
    Path(f"/proc/{pid}/fd/0").write_text("\n")


def incidents(cluster, name):
    """From the host path, as root on the node reads them."""
    stored = json.loads(cluster.run(FAULTLINE, "incidents", "--json"))
    return [incident for incident in stored if incident.get("process", {}).get("pod", "").startswith(name)]


def await_ended(cluster, name):
    return wait_for(
        lambda: [i for i in incidents(cluster, name) if "exit_code" in i["process"]], "an incident"
    )[0]


def events(cluster, name):
    found = cluster.get("events", "-n", "ml", "-l", "faultline/incident")["items"]
    return [event for event in found if event["involvedObject"]["name"].startswith(name)]


def metrics(cluster):
    return cluster.fetch(f"http://{agent_pod(cluster)['status']['podIP']}:9835/metrics")


def query(cluster, expression):
    answer = cluster.fetch(f"http://127.0.0.1:9090/api/v1/query?query={quote(expression)}")
    return json.loads(answer)["data"]["result"] if answer else None


@pytest.fixture(scope="module")
def llama(cluster):
    """The first incident of a job whose two pods fault one after the other."""
    start_job(cluster, "llama", ["alloc=1048576", "sync", "wait", "err=secret-in-stderr", *FAULT], pods=2)
    first, second = await_monitored(cluster, "llama", 2)
    wait_for(
        lambda: query(cluster, 'faultline_process_waits_total{namespace="ml",job_name="llama"}'), "a scrape"
    )
    proceed(first)
    incident = await_ended(cluster, "llama")
    proceed(second)
    wait_for(lambda: len(events(cluster, "llama")) == 2, "an Event on each pod")
    return incident


def test_a_fault_is_explained_on_its_pod_and_across_its_job(cluster, llama):
    incident = llama
    process = incident["process"]
    pod = cluster.get("pod", "-n", "ml", process["pod"])
    expected = {"namespace": "ml", "workload": "Job/llama", "container_name": "trainer", "image": IMAGE}
    assert (expected | {"pod_uid": pod["metadata"]["uid"], "exit_code": FAILED}).items() <= process.items()
    assert incident["node"] == NODE
    description = cluster.run("kubectl", "describe", "pod", "-n", "ml", process["pod"])
    assert CAUSE in description and "DeviceFault" in description
    assert "secret-in-stderr" in incident["stderr"]
    assert "secret-in-stderr" not in json.dumps(events(cluster, "llama")) + metrics(cluster)

    # Only from inside the pod's PID namespace is the job's thread number 1.
    assert incident["debugger"]["status"] == "captured", incident["debugger"]
    thread = incident["debugger"]["threads"][0]
    assert thread["ns_tid"] == 1 and "train_step" in functions(thread["stack"])

    cluster.run("kubectl", "create", "role", "reader", "-n", "ml", "--verb=list", "--resource=events")
    cluster.run("kubectl", "create", "rolebinding", "reader", "-n", "ml", "--role=reader", "--user=ada")
    why = ["kubectl", "faultline", "why", "llama", "-n", "ml"]
    merged = json.loads(cluster.run(*why, "--as", "ada", "--json"))
    assert merged["first"]["id"] == incident["id"]
    assert abs(merged["first"]["clock"]["offset_ms"]) <= merged["first"]["clock"]["error_ms"]
    assert CAUSE in cluster.run(*why, "--as", "ada")
    refused = cluster.attempt(*why, "--as", "eve")
    assert refused.returncode == 2 and "Forbidden" in refused.stderr


def test_the_manuals_commands_print_its_screens(cluster, llama):
    def run(command):
        agent = f"pod/{agent_pod(cluster)['metadata']['name']}"
        return cluster.attempt(*shlex.split(re.sub(r"pod/faultline-\w+", agent, command)))

    follow(KUBERNETES, "Install it", run)
    follow(KUBERNETES, "Find out why a job failed", run)
    follow(KUBERNETES, "Take a broken node out", run)


def test_a_pod_that_lived_two_seconds_and_is_gone_has_its_names(cluster):
    start_job(cluster, "brief", ["probed", "sleep=2000", *FAULT])
    await_ended(cluster, "brief")
    cluster.run("kubectl", "delete", "job", "-n", "ml", "brief", "--cascade=foreground")

    screen = cluster.run(
        "kubectl", "exec", "-n", "faultline", "daemonset/faultline", "--", "faultline", "why", "brief"
    )
    assert screen.startswith("ml/brief-0-") and IMAGE in screen
    assert wait_for(lambda: events(cluster, "brief"), "its Event")[0]["reason"] == "DeviceFault"


def test_annotations_opt_out_or_turn_the_debugger_off(cluster):
    start_pod(cluster, "private", ["wait", *FAULT], {"faultline/watch": "false"})
    start_pod(cluster, "unheld", ["wait", *FAULT], {"faultline/escalate": "off"})
    [private] = await_processes(cluster, "private")
    [unheld] = await_monitored(cluster, "unheld")
    proceed(private)
    wait_for(lambda: state_of(private) == "X", "the end of the pod that opted out")
    proceed(unheld)

    incident = await_ended(cluster, "unheld")
    assert incident["paused_ms"] == 0 and "annotation" in incident["debugger"]["reason"]
    assert incidents(cluster, "private") == []


def test_an_api_server_that_hangs_delays_nothing_and_loses_nothing(cluster):
    start_pod(cluster, "stranded", ["wait", *FAULT])
    [pid] = await_monitored(cluster, "stranded")
    [server] = descendants(cluster.servers["kube-apiserver"].pid)
    os.kill(server, signal.SIGSTOP)
    try:
        proceed(pid)
        assert await_ended(cluster, "stranded")["debugger"]["status"] == "captured"
        wait_for(
            lambda: list((cluster.root / "var/lib/faultline/outbox/events").glob("*.sent")), "an attempt"
        )
    finally:
        os.kill(server, signal.SIGCONT)
    assert CAUSE in wait_for(lambda: events(cluster, "stranded"), "the Event")[0]["message"]


def test_an_agent_outside_a_pod_follows_its_token_as_it_rotates(cluster):
    cluster.write("credentials/ca.crt", (cluster.directory / "ca.crt").read_text())
    cluster.write("credentials/token", "expired")
    flags = [
        "--kubernetes",
        f"--kube-api=https://{API}",
        f"--kube-credentials={cluster.directory}/credentials",
    ]
    places = [
        "--node-condition=off",
        "--state-dir=/var/lib/second",
        "--kmsg=/dev/null",
        "--listen=127.0.0.1:9000",
    ]
    cluster.serve("env", FAULTLINE, "run", *flags, *places, "--", "sleep", "infinity")
    wait_for(lambda: "status 401" in (cluster.directory / "env.log").read_text(), "a refusal")

    cluster.write(
        "credentials/token", cluster.run("kubectl", "create", "token", "faultline", "-n", "faultline")
    )
    wait_for(lambda: "faultline_kubernetes_connected 1" in cluster.fetch("http://127.0.0.1:9000/metrics"))
    os.kill(descendants(cluster.servers["env"].pid)[0], signal.SIGTERM)


def test_a_hardware_fault_marks_the_node_and_does_not_cordon_it(cluster):
    wait_for(lambda: conditions(cluster.get("node", NODE), "status").get("AcceleratorFault") == "False")
    statuses = agent_pod(cluster)["status"]["initContainerStatuses"]
    assert [status["restartCount"] for status in statuses if "running" in status["state"]] == [0]
    [agent] = cluster.find("--host-root=/proc/1/root")
    time.sleep(6)  # These pods have no known GPU, so a line within 5 s of a fault would be joined to that.
    Path(f"/proc/{agent}/root/kernel-log/kmsg").write_text(xid.double_bit_error() + "\n")

    wait_for(
        lambda: conditions(cluster.get("node", NODE), "status")["AcceleratorFault"] == "True", "the condition"
    )
    node = cluster.get("node", NODE)
    assert "Xid 48" in conditions(node, "message")["AcceleratorFault"]
    assert conditions(node, "status")["Ready"] == "True" and node["spec"] == {}
    wait_for(
        lambda: "Warning  Hardware" in cluster.run("kubectl", "describe", "node", NODE), "the node's Event"
    )


def test_prometheus_fires_one_alert_for_a_job_of_two_pods(cluster, llama):
    firing = 'ALERTS{alertname="FaultlineJobFailed",alertstate="firing",workload="Job/llama"}'
    [alert] = wait_for(lambda: query(cluster, firing), "the alert")
    assert CAUSE in alert["metric"]["cause"]
    assert alert["metric"]["incident"] == llama["id"]
    assert query(cluster, 'faultline_process_waits_total{job_name="llama"}') == []

    for panel in json.loads((CHART / "files/dashboard.json").read_text())["panels"]:
        expression = panel["targets"][0]["expr"].replace("$namespace", ".*")
        assert query(cluster, f"last_over_time(({expression})[10m:1s])"), panel["title"]


def test_a_rolling_update_loses_no_incident_and_leaves_nothing_stopped(cluster, llama):
    """One pod faults while both agents run, and one that is older than the new agent faults after it."""
    start_pod(cluster, "during", ["wait", *FAULT])
    start_pod(cluster, "after", ["wait", *FAULT])
    [during], [after] = await_monitored(cluster, "during"), await_monitored(cluster, "after")
    [old] = cluster.find("--host-root=/proc/1/root")

    cluster.run("helm", "upgrade", *HELM[:4], "--set", "settings.max-pause=5s")
    wait_for(lambda: len(list((cluster.root / "var/lib/faultline").glob("agent-*"))) == 2, "the new agent")
    assert state_of(old) != "X"
    proceed(during)
    wait_for(lambda: state_of(old) == "X" and is_ready(agent_pod(cluster)), "the old agent to go")
    proceed(after)

    for name in ["during", "after"]:
        assert await_ended(cluster, name)["process"]["exit_code"] == FAILED
        wait_for(
            lambda name=name: any(CAUSE in event["message"] for event in events(cluster, name)), "its Event"
        )
    assert incidents(cluster, "after")[0]["debugger"]["status"] == "captured"
    assert 'workload="Job/llama"' in metrics(cluster)
    assert conditions(cluster.get("node", NODE), "status")["AcceleratorFault"] == "True"


def test_the_plain_manifest_is_the_charts_and_the_api_server_accepts_it(cluster):
    made = cluster.run("helm", "template", *HELM[:4], "--set", "createNamespace=true")
    assert made == (REPOSITORY / "deploy/faultline.yaml").read_text(), "run: make manifest"
    cluster.run("kubectl", "apply", "--dry-run=server", "-f", "-", input=made)

    options = [
        "privileged=true",
        "kernelLog=false",
        "nodeCondition=false",
        "dashboard.enabled=true",
        "webhookTokenSecret=a",
    ]
    other = cluster.run("helm", "template", *HELM[:4], "--set", ",".join(options))
    cluster.run("kubectl", "apply", "--dry-run=server", "-f", "-", input=other)
    cluster.run("helm", "lint", CHART, "--set", "podMonitor.enabled=true,prometheusRule.enabled=true")
