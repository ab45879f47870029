"""Fails if a BPF object has a static function that one verification can enter at two different depths.

The verifier of many stable kernels before 6.7 confuses two such calls when it traces a register back, and
then reads a stack frame that does not exist: Debian's 5.10.223 oopses in __mark_chain_precision(). Whether it
does depends on where it happened to save its states, so no such function may exist at all.

Usage: check_call_depths.py OBJECT...
"""

import struct
import sys
from collections import defaultdict, namedtuple
from pathlib import Path

Section = namedtuple("Section", "kind flags start size link info")
Symbol = namedtuple("Symbol", "name info other section value size")
SYMBOLS, RELOCATIONS, EXECUTABLE, FUNCTION = 2, 9, 4, 2
CALL, TO_FUNCTION = 0x85, 1


def read_calls(elf):
    """Returns the functions that each function calls."""
    table, count = struct.unpack_from("<Q12xH", elf, 40)
    sections = [Section(*struct.unpack_from("<4xIQ8xQQII", elf, table + 64 * i)) for i in range(count)]

    def rows(section, form):
        return struct.iter_unpack(form, elf[section.start : section.start + section.size])

    listing = next(section for section in sections if section.kind == SYMBOLS)
    names = elf[sections[listing.link].start :]
    symbols = [
        Symbol(names[name : names.index(0, name)].decode(), *rest) for name, *rest in rows(listing, "<IBBHQQ")
    ]
    functions = {(symbol.section, symbol.value): symbol for symbol in symbols if symbol.info & 15 == FUNCTION}
    relocations = {
        (section.info, place): symbols[info >> 32]
        for section in sections
        if section.kind == RELOCATIONS
        for place, info in rows(section, "<QQ")
    }
    calls = {function: set() for function in functions.values()}
    for function, called in calls.items():
        for place in range(function.value, function.value + function.size, 8):
            opcode, registers, jump = struct.unpack_from(
                "<BB2xi", elf, sections[function.section].start + place
            )
            if opcode == CALL and registers >> 4 == TO_FUNCTION:
                base = relocations.get((function.section, place), function._replace(value=place))
                called.add(functions[base.section, base.value + 8 * (jump + 1)])
    return calls


def is_verified_alone(function):
    """A program, or a global function that is not hidden."""
    return function.info >> 4 and not function.other


def problems(calls):
    for root in filter(is_verified_alone, calls):
        paths = defaultdict(dict)
        waiting = [[root]]
        while waiting:
            path = waiting.pop()
            paths[path[-1]].setdefault(len(path), path)
            waiting += [[*path, called] for called in calls[path[-1]] if not is_verified_alone(called)]
        for by_depth in paths.values():
            if len(by_depth) > 1:
                yield " and ".join(" > ".join(step.name for step in path) for path in by_depth.values())


if __name__ == "__main__":
    found = [
        f"{name}: {text}" for name in sys.argv[1:] for text in problems(read_calls(Path(name).read_bytes()))
    ]
    sys.exit("\n".join([*found, "Inline each last function, or make it global."]) if found else 0)
