"""A one-node cluster of the real programs, in PID, mount, network and cgroup namespaces of its own."""

import contextlib
import json
import os
from pathlib import Path

from rig.machine import Machine
from rig.paths import KUBERNETES, SERVERS
from rig.process import wait_for

NODE = "gpu-1"
# The address that pods are given for the API server, so that no proxy is needed.
API = "10.96.0.1"


def arguments_of(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")
    return []


class Cluster(Machine):
    def __init__(self, directory):
        super().__init__(directory, NODE, API)
        self.env = {
            "PATH": f"{directory}/bin:{KUBERNETES}:{SERVERS}/usr/bin:/usr/sbin:/usr/bin:/sbin:/bin",
            "KUBECONFIG": str(directory / "kubeconfig"),
            "HOME": str(directory),
        }

    def start(self):
        self.isolate()
        self.start_control_plane()
        self.start_containerd()

    def start_control_plane(self):
        key, certificate = self.directory / "api.key", self.directory / "ca.crt"
        subject = ["-subj", "/CN=api", "-addext", f"subjectAltName=IP:{API}"]
        self.run(
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            *subject,
            "-keyout",
            key,
            "-out",
            certificate,
        )
        server = {"server": f"https://{API}", "certificate-authority": str(certificate)}
        self.write(
            "kubeconfig",
            {
                "apiVersion": "v1",
                "kind": "Config",
                "clusters": [{"name": "test", "cluster": server}],
                "users": [{"name": "admin", "user": {"token": "admin"}}],
                "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
                "current-context": "test",
            },
        )
        self.serve("etcd", "--data-dir=/var/lib/etcd")
        self.serve(
            "kube-apiserver",
            "--etcd-servers=http://127.0.0.1:2379",
            f"--advertise-address={API}",
            "--secure-port=443",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
            "--allow-privileged",
            f"--token-auth-file={self.write('tokens', 'admin,admin,1,system:masters')}",
            f"--tls-cert-file={certificate}",
            f"--tls-private-key-file={key}",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            f"--service-account-issuer=https://{API}",
            "--kubelet-preferred-address-types=InternalIP",
        )

    def start_containerd(self):
        addresses = {"type": "host-local", "subnet": "10.244.0.0/24", "routes": [{"dst": "0.0.0.0/0"}]}
        self.write("cni/pods.conf", {"cniVersion": "0.4.0", "name": "pods", "type": "ptp", "ipam": addresses})
        config = f"""
            version = 2
            disabled_plugins = ["io.containerd.internal.v1.opt"]
            [plugins."io.containerd.grpc.v1.cri"]
            sandbox_image = "localhost/pause:1"
            restrict_oom_score_adj = true
            disable_hugetlb_controller = true
            disable_apparmor = true
            cni = {{bin_dir = "{SERVERS}/usr/lib/cni", conf_dir = "{self.directory}/cni"}}
        """
        self.serve("containerd", "--config", self.write("containerd.toml", config))

    def start_node(self):
        """After the images are in."""
        wait_for(lambda: self.attempt("kubectl", "get", "--raw=/readyz").returncode == 0, "the API server")
        common = [f"--kubeconfig={self.env['KUBECONFIG']}", "--leader-elect=false", "--secure-port=0"]
        controllers = "daemonset,job,serviceaccount,root-ca-cert-publisher,garbagecollector,nodelifecycle"
        self.serve(
            "kube-controller-manager",
            *common,
            f"--controllers={controllers}",
            f"--root-ca-file={self.directory}/ca.crt",
        )
        self.serve("kube-scheduler", *common)
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            "enforceNodeAllocatable": [],
            "evictionHard": {},
            "failSwapOn": False,
            "makeIPTablesUtilChains": False,
            "localStorageCapacityIsolation": False,
            "oomScoreAdj": 0,
            "resolvConf": "",
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
            "featureGates": {"KubeletInUserNamespace": True},
        }
        self.serve("kubelet", common[0], f"--config={self.write('kubelet.json', config)}", f"--node-ip={API}")

    def load_image(self, name, containerfile, context, *flags):
        buildah = ["buildah", "--storage-driver=vfs"]
        archive = self.directory / "image.tar"
        self.run(
            *buildah,
            "build",
            "--pull-never",
            "--isolation=chroot",
            "-f",
            containerfile,
            "-t",
            name,
            *flags,
            context,
        )
        self.run(*buildah, "push", name, f"docker-archive:{archive}:{name}")
        wait_for((self.root / "run/containerd/containerd.sock").exists, "containerd")
        self.run("ctr", "-n", "k8s.io", "images", "import", archive)
        archive.unlink()

    def get(self, *words):
        return json.loads(self.run("kubectl", "get", "-o", "json", *words))

    def apply(self, thing):
        self.run("kubectl", "apply", "-f", "-", input=json.dumps(thing))

    def fetch(self, url):
        return self.attempt("curl", "-fsS", "--max-time", "5", url).stdout

    def find(self, word):
        """The cluster's processes that have the word among their arguments, by their pids outside it."""
        found = set()
        for directory, _, _ in os.walk(self.cgroups[0]):
            with contextlib.suppress(OSError):
                found.update(map(int, Path(directory, "cgroup.procs").read_text().split()))
        return sorted(pid for pid in found if word.encode() in arguments_of(pid))
