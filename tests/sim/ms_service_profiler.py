"""A stand-in for the service profiler's Python binding, which comes only with CANN. It finds the library and
declares its calls as the vendor's documents say that one does."""

import ctypes
import json
from ctypes import c_bool, c_char_p, c_int, c_ulong, c_ulonglong

Callback = ctypes.CFUNCTYPE(None)
SIGNATURES = {
    "StartSpanWithName": (c_ulonglong, c_char_p),
    "StartSpan": (c_ulonglong,),
    "EndSpan": (None, c_ulonglong),
    "MarkSpanAttr": (None, c_char_p, c_ulonglong),
    "SpanEndEx": (None, c_char_p, c_char_p, c_char_p, c_ulonglong),
    "IsEnable": (c_bool, c_ulong),
    "IsValidDomain": (c_bool, c_char_p),
    "GetProfPath": (c_char_p,),
    "GetAclTaskTimeLevel": (c_char_p,),
    "GetTorchProfStack": (c_bool,),
    "GetTorchProfModules": (c_bool,),
    "GetTorchProfilerEnable": (c_bool,),
    "SetProfilerCurrentStep": (None, c_int),
}

lib = ctypes.cdll.LoadLibrary("libms_service_profiler.so")
for symbol, (result, *arguments) in SIGNATURES.items():
    if function := getattr(lib, symbol, None):
        function.restype, function.argtypes = result, arguments
callbacks = []


def register(kind, function):
    callbacks.append(Callback(function))
    getattr(lib, f"RegisterProfiler{kind}Callback")(callbacks[-1])


class Level:
    INFO = 20


class Profiler:
    """Gathers attributes, and hands them over only with an event or at a span's end."""

    def __init__(self, level=Level.INFO):
        self.is_on = lib.IsEnable(level)
        self.attributes = {}

    def attr(self, key, value):
        self.attributes[key] = value
        return self

    def domain(self, name):
        return self.attr("domain", name)

    def res(self, ids):
        return self.attr("rid", ids)

    def metric(self, name, value):
        return self.attr(f"{name}=", value)

    def message(self, name, kind):
        return json.dumps({**self.attributes, "name": name, "type": kind}).encode()

    def event(self, name):
        if self.is_on:
            lib.MarkEvent(self.message(name, 0))

    def span_start(self, name):
        self.name = name
        self.handle = self.is_on and lib.StartSpanWithName(name.encode())
        return self

    def span_end(self):
        if self.is_on:
            lib.MarkSpanAttr(self.message(self.name, 2), self.handle)
            lib.EndSpan(self.handle)
