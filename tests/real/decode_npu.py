"""Prints what torch_npu's own decoder reads from a profiler's folder. It runs in the wheel's environment."""

import importlib
import json
import sys
import sysconfig
import types
from pathlib import Path

# The packages' __init__ files load the NPU runtime, which the decoder does not need.
for name in (
    "torch_npu",
    "torch_npu.profiler",
    "torch_npu.utils",
    "torch_npu._init",
    "torch_npu._init.common",
):
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [str(Path(sysconfig.get_path("purelib"), *name.split(".")))]


def load(module, name):
    return getattr(importlib.import_module(f"torch_npu.profiler.analysis.{module}"), name)


load("_profiler_config", "ProfilerConfig")().load_info(sys.argv[1])
read = load("prof_parse._fwk_file_parser", "FwkFileParser")(sys.argv[1]).get_file_data_by_tag
tags = load("prof_common_func._file_tag", "FileTag")
tracer = load("prof_parse._python_trace_parser", "PythonTraceParser")
calls = tracer(read(tags.PYTHON_TRACER_HASH), read(tags.PYTHON_TRACER_FUNC)).get_pycall_data()
fields = "time_ns ptr alloc_size_for_db total_allocated_for_db total_reserved_for_db stream_ptr"
fields += " device_index pid tid"
decoded = {
    "memory": [
        [getattr(record, name) for name in fields.split()]
        for record in read(tags.MEMORY)
        if record.data_type != 2
    ],
    "operators": [[operator.name, operator.ts, operator.end_ns] for operator in read(tags.TORCH_OP)],
    "calls": [[call.name, call.ts, call.ts + call.dur, call.tid, call.pid] for call in calls],
}
print(json.dumps(decoded))
