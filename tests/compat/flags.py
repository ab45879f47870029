"""Every flag of the released commands. A flag that takes a value is written once for each kind of value."""

SETTINGS = """
    escalate=off escalate=fatal,hang,repeat,device pod-escalate=hang debugger=/usr/bin/gdb image-debugger
    max-pause=500ms max-pause=30s repeat-for=5m hang-after=2h window=60s budget=0.5% budget=off
    launches=off launches=repeat launches=auto launches=always max-allocations=1000 skip-steps=0 leak-steps=2
    library=/opt/libcuda.so.1 profile-on-anomaly=off profile-on-anomaly=10s kmsg=/dev/null
    stderr-tail=on stderr-tail=off probes=full probes=forced probes=entry probes=none
    programs=auto programs=basic
    attach=auto attach=multi attach=perf tables=auto tables=preallocated sigbus-files=on sigbus-files=off
    listen=127.0.0.1:0 webhook=http://127.0.0.1:1 webhook-format=json webhook-format=alertmanager
    webhook-token=token node=gpu-1 kubernetes kube-api=https://127.0.0.1:1 kube-credentials=.
    node-condition=on node-condition=any node-condition=off host-root=/ quota=30K quota=256M quota=1G
    cgroup=scope state-dir=state
"""

STORE = "--json --state-dir=state --config=/dev/null"
RUN = " ".join(f"--{setting}" for setting in SETTINGS.split()) + " --config=/dev/null"
ATTACH = f"""{STORE} --foreground --now --dry-run -t=5 --timeout=5m --debugger=gdb --cuda-gdb=cuda-gdb --force
    --format=text --format=json --format=gpudiag -f=out --output-file=out --text-report --no-parse
    --check-dir=logs --keep-logs --no-keep-logs --ilog-file=results --instance=i-7"""

# By the program's name and its command.
FLAGS = {
    "faultline run": RUN,
    "faultline doctor": f"{RUN} --json",
    "faultline incidents": f"{STORE} --all",
    "faultline why": f"{STORE} --threads --html=page.html",
    "faultline stuck": f"{STORE} --threads",
    "faultline top": STORE,
    "faultline mem": f"{STORE} --threads",
    "faultline record": f"""{STORE} -o=a.db --output=a.db --pid=1 --duration=1s --probes=forced --skip-steps=2
        --leak-steps=2 --max-allocations=9 --library=/opt/libcuda.so.1 --attach=perf""",
    "faultline profile": f"""{STORE} -o=trace.json --output=trace.json --duration=5m --steps=3 --level=ERROR
        --level=INFO --level=DETAILED --level=verbose""",
    "faultline attach": ATTACH,
    "faultline arm": """--state-dir=state --config=/dev/null --core --core-dir=/tmp --print=env --print=k8s
        --print=slurm""",
    "faultline decode": f"{STORE} --threads --debugger=gdb",
    "faultline import": "--json -s=1 --start=1 -d=1 --duration=1 -o=a.db --output_path=a.db --output=a.db",
    "faultline analyze": """--json --format=text --format=msmemscope --compare=other --html=page.html
        --perfetto=trace.json --memory-viz=snapshot --skip-steps=0 --leak-steps=2 --window=1s""",
    "faultline bundle": f"{STORE} -o=b.tar.gz --output=b.tar.gz",
    "faultline off": STORE,
    "faultline on": STORE,
    "vram_excep": ATTACH,
}


def words_of(flags, is_joined):
    """The command line. With is_joined, a long flag's value follows "="; otherwise it is the next word."""
    return [
        word
        for flag in flags.split()
        for word in ([flag] if is_joined and flag.startswith("--") else flag.split("=", 1))
    ]
