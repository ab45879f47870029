"""Reads a MemScope database as MindStudio Insight does, and asserts all that it demands of one."""

import json
import re
import sqlite3
from collections import namedtuple
from contextlib import closing
from pathlib import Path

from rig.node import faultline
from rig.profiles import HEADER

Row = namedtuple("Row", "id event type name time pid tid device ptr attr python native")
Call = namedtuple("Call", "name start end tid pid")
CALL_COLUMNS = ["FuncInfo", "StartTime(ns)", "EndTime(ns)", "Thread Id", "Process Id"]


def select(database, table, columns):
    cursor = database.execute(f"SELECT * FROM {table}")
    assert [column[0] for column in cursor.description] == columns
    rows = cursor.fetchall()
    assert rows, f"{table} is empty, and would read as a time of zero"
    return rows


class Insight:
    def __init__(self, path):
        self.path = Path(path)
        assert re.fullmatch(r"(memscope|leaks)_dump_\d+\.db", self.path.name)
        with closing(sqlite3.connect(path)) as database:
            assert database.execute("PRAGMA integrity_check").fetchone() == ("ok",)
            tables = [name for (name,) in database.execute("SELECT name FROM sqlite_master")]
            rows = [Row(*row) for row in select(database, "leaks_dump", HEADER.split(","))]
            self.calls = []
            for table in set(tables) - {"leaks_dump"}:
                for name, start, end, tid, pid in select(database, table, CALL_COLUMNS):
                    assert table == f"python_trace_{pid}" and isinstance(start, str) and isinstance(end, str)
                    self.calls.append(Call(name, int(start), int(end), tid, pid))
        self.rows = [row._replace(attr=json.loads(row.attr or "{}")) for row in rows]
        self.blocks = [row for row in self.rows if row.event in ("MALLOC", "FREE")]
        assert all(isinstance(value, str) for row in self.rows for value in row.attr.values())
        assert all(int(row.attr["size"]) and row.device not in ("", "N/A", "host") for row in self.blocks)
        times = [row.time for row in self.rows] + [time for call in self.calls for time in call[1:3]]
        assert 0 < min(times) < max(times)
        self.live, self.dropped = {}, []
        for row in sorted(self.blocks, key=lambda row: row.time):
            self.replay(row)

    def replay(self, row):
        key = (row.device, row.ptr, row.type)
        if (key in self.live) == (row.event == "MALLOC"):
            self.dropped.append(row)
        elif row.event == "MALLOC":
            self.live[key] = row
        else:
            del self.live[key]


def imported(source, folder, *flags):
    result = faultline("import", source, "-o", folder / "leaks_dump_1.db", *flags)
    assert result.returncode == 0, result.stderr
    database = Insight(result.stdout.strip())
    database.warnings = [line for line in result.stderr.splitlines() if "warning" in line]
    return database
