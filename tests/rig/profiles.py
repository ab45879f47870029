"""Writes memory timelines as other tools do: MemScope CSV, PyTorch traces and torch_npu folders."""

import json
import struct

from rig.node import faultline

EPOCH = 1_764_753_365_727_896_901  # a double cannot hold it
HEADER = (
    "ID,Event,Event Type,Name,Timestamp(ns),Process Id,Thread Id,Device Id,Ptr,Attr,"
    "Call Stack(Python),Call Stack(C)"
)


def analyze(source, *flags):
    result = faultline("analyze", source, "--json", *flags)
    assert result.returncode in (0, 1), result.stderr
    document = json.loads(result.stdout)
    if "comparison" not in document:
        assert result.returncode == bool(document["leaks"])
    return document


def findings(document):
    """What must not depend on the form in which a timeline was saved."""
    return {key: value for key, value in document.items() if key not in ("source", "format")}


def leaks(document):
    return [(int(leak["address"], 16), leak["size"], leak["step"]) for leak in document["leaks"]]


def refusal(*words):
    result = faultline(*words)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1), result.stderr
    return result.stderr


def quoted(text):
    return '"' + text.replace('"', '""') + '"' if text else ""


class Dump:
    """A MemScope CSV file. The older dialect has microseconds, decimal addresses and negative frees."""

    def __init__(self, is_old=False, pace=1_234_567):
        self.is_old, self.pace = is_old, pace
        self.rows, self.sizes, self.used = [], {}, {}
        self.pid, self.device, self.time, self.ranges = 41, 0, EPOCH, 0

    def row(self, event, kind, name="N/A", ptr="N/A", attributes=None, python="", native="", device=None):
        self.time += self.pace
        listed = ",".join(f"{key}:{value}" for key, value in (attributes or {}).items())
        cells = [len(self.rows), event, kind, name, self.time // 1000 if self.is_old else self.time]
        cells += [self.pid, self.pid + 1, self.device if device is None else device, ptr]
        cells += [quoted(listed and f"{{{listed}}}"), quoted(python), quoted(native)]
        self.rows.append(",".join(map(str, cells)))
        return self

    def block(self, event, address, size, pool, owner=None, more=None, **cells):
        ptr = address if self.is_old else f"0x{address:016x}"
        place = (self.pid, self.device, pool)
        self.used[place] = self.used.get(place, 0) + (size if event == "MALLOC" else -size)
        attributes = {"addr": ptr, "size": -size if self.is_old and event == "FREE" else size}
        if pool != "HAL":
            attributes |= {"total": 1 << 30, "used": self.used[place]}
        attributes |= ({"owner": owner} if owner else {}) | (more or {})
        return self.row(event, pool, ptr=ptr, attributes=attributes, **cells)

    def malloc(self, address, size, pool="PTA", **more):
        self.sizes[self.pid, pool, address] = size
        return self.block("MALLOC", address, size, pool, **more)

    def free(self, address, pool="PTA", **more):
        return self.block("FREE", address, self.sizes[self.pid, pool, address], pool, **more)

    def access(self, address):
        attributes = {"addr": hex(address), "size": 4, "type": "PTA", "shape": "[2, 3]", "format": "ND"}
        return self.row("ACCESS", "READ", ptr=hex(address), attributes=attributes)

    def begin_op(self, name="op"):
        return self.row("OP_LAUNCH", "ATEN_START", name)

    def end_op(self, name="op"):
        return self.row("OP_LAUNCH", "ATEN_END", name)

    def step(self, number):
        return self.row("SYSTEM", "STEP", number, device="N/A")

    def start(self, name="step start"):
        self.ranges += 1
        return self.row("MSTX", "Range_start", quoted(name))

    def end(self, number=None):
        return self.row(
            "MSTX", "Range_end", quoted(f"Range end from id {self.ranges if number is None else number}")
        )

    def text(self):
        """msMemScope writes rows in no order."""
        return "\n".join([HEADER, *self.rows[1::2], *self.rows[::2]]) + "\n"

    def save(self, folder, name="dump.csv"):
        (folder / name).write_text(self.text())
        return folder / name


def training(dump=None, leak=4096):
    """Five steps, each of which keeps one block; those of steps 2 to 4 are leaks."""
    dump = dump or Dump()
    dump.malloc(
        0x1000, 1 << 20, owner="PTA@weight", python="/job/model.py(7): build\n/job/train.py(3): <module>"
    )
    for step in range(1, 6):
        dump.start().row("KERNEL_LAUNCH", "KERNEL_LAUNCH")
        dump.malloc(
            0x200000, 3 << 20, python="/x/site-packages/torch/nn.py(1): mm\n/job/model.py(20): forward"
        )
        dump.malloc(0x900000 + step * 0x10000, leak, python="/job/train.py(88): remember")
        dump.free(0x200000).end()
    return dump


TRAINING_LEAKS = [(0x900000 + step * 0x10000, 4096, step) for step in (2, 3, 4)]


def memory_event(ts, address, amount, tid=7, **args):
    args = {"Device Type": 1, "Device Id": 0, "Addr": address, "Bytes": amount} | args
    return {
        "ph": "i",
        "cat": "cpu_instant_event",
        "name": "[memory]",
        "pid": 7,
        "tid": tid,
        "ts": ts,
        "args": args,
    }


def span(category, name, ts, dur, tid=7):
    return {"ph": "X", "cat": category, "name": name, "pid": 7, "tid": tid, "ts": ts, "dur": dur}


def save_trace(folder, events, name="trace.json", **members):
    (folder / name).write_text(json.dumps({"traceEvents": events, **members}))
    return folder / name


def tlv(tag, payload):
    return struct.pack("<HI", tag, len(payload)) + payload


class NpuProfile:
    """A torch_npu profiler's folder, whose memory records have the length of one version."""

    START = {
        "syscnt_enable": True,
        "freq": 100,
        "start_cnt": 16_000_000_000_000,
        "start_monotonic": 168_000_000_000_007,
    }
    END = {"collectionTimeEnd": EPOCH + 10**9, "MonotonicTimeEnd": START["start_monotonic"] + 10**9}

    def __init__(self, folder, length=77):
        self.folder, self.length = folder / "worker_20250109145043123_ascend_pt", length
        self.files = {
            "memory_usage": b"",
            "op_range": b"",
            "python_tracer_func": b"",
            "python_tracer_hash": b"",
        }
        activities = ["ProfilerActivity.CPU", "ProfilerActivity.NPU"]
        self.info = {"config": {"common_config": {"activities": activities}}}
        self.info |= {"start_info": dict(self.START), "end_info": dict(self.END)}
        self.allocated = 0

    def memory(self, tick, address, amount, device=(20, 3), component=0, tid=8):
        """A tick is 10 ns from EPOCH."""
        self.allocated += amount
        head = [address, self.START["start_cnt"] + tick, amount, self.allocated, 1 << 30]
        for kind in [0] if amount >= 0 else [1] if self.length == 58 else [1, 2]:
            layout, middle = {
                77: ("<7q2b3B2Q", [self.allocated, 77001, *device, component, kind, 0]),
                76: ("<7q2b2B2Q", [self.allocated, 77001, *device, kind, 0]),
                75: ("<7q2bB2Q", [self.allocated, 77001, *device, kind]),
                58: ("<5q2b2Q", device),
            }[self.length]
            self.files["memory_usage"] += tlv(3, struct.pack(layout, *head, *middle, tid, 7))
        return self

    def operator(self, name, first, last, tid=8):
        ticks = [self.START["start_cnt"] + tick for tick in (first, last)]
        fixed = struct.pack("<3q4Q", *ticks, -1, 7, tid, tid, 0) + bytes(2 if self.length > 75 else 1)
        fields = tlv(2 if self.length == 77 else 3, name.encode()) + tlv(4, b"2,3;3")
        self.files["op_range"] += tlv(1, fixed + fields)
        return self

    def function(self, key, name):
        self.files["python_tracer_hash"] += tlv(
            4, struct.pack("<Q", key) + tlv(1 if self.length == 77 else 2, name)
        )
        return self

    def trace(self, tick, tag, key=0, tid=8):
        self.files["python_tracer_func"] += struct.pack(
            "<4QB", self.START["start_cnt"] + tick, tid, 7, key, tag
        )
        return self

    def add_cann_clock(self, megahertz="99.987", start_info="host/start_info"):
        files = {
            "host/info.json": json.dumps({"CPU": [{"Frequency": megahertz}]}),
            "host/host_start.log": "[Other]\ncntvct: 1\n[Host]\nclock_realtime: 5\n"
            f"clock_monotonic_raw: 168000000555001\ncntvct: {self.START['start_cnt'] + 500}\n",
            start_info: json.dumps(
                {"collectionTimeBegin": "1764753365000123", "clockMonotonicRaw": "168000000000001"}
            ),
        }
        for name, text in files.items():
            path = self.folder / "PROF_000001_20250109145043123_ABC1" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return self

    def save(self):
        (self.folder / "FRAMEWORK").mkdir(parents=True, exist_ok=True)
        for name, data in self.files.items():
            if data:
                (self.folder / f"FRAMEWORK/torch.{name}").write_bytes(data)
        if self.info:
            (self.folder / "profiler_info_0.json").write_text(json.dumps(self.info))
        return self.folder
