"""The benchmark's own bookkeeping, with stand-ins for the works and the peers."""

import contextlib
from types import SimpleNamespace

from tools.bench import __main__ as bench
from tools.bench.clients import ToolFailed
from tools.bench.peers import editors
from tools.bench.table import Row


def test_a_work_that_fails_keeps_its_rows_and_says_why(capsys):
    def work():
        yield Row("Before", "1 s")
        raise OSError("no space")

    assert not bench.print_rows("broken", work())
    said = capsys.readouterr()
    assert [line.split(" | ")[:2] for line in said.out.splitlines()] == [
        ["| Before", "1 s"],
        ["| The work `broken`", "**failed**"],
    ]
    assert "OSError: no space" in said.err and "broken took" in said.err


def test_lost_edits_are_counted_apart_from_refused_ones(tmp_path, monkeypatch):
    stored = []

    class Unreliable:
        """It refuses each writer's second edit, and forgets the third and the fourth."""

        def __init__(self, stack, rig, home):
            self.calls = 0

        def create(self, name, text):
            stored.append(text)

        def read(self, name):
            return "\n".join(stored)

        def edit(self, name, old, new):
            self.calls += 1
            if self.calls == 2:
                raise ToolFailed
            if self.calls not in (3, 4):
                stored.append(new)

    monkeypatch.setattr(editors, "_QUIET_SECONDS", 0)
    rig = SimpleNamespace(scratch=lambda: contextlib.nullcontext(tmp_path))
    assert editors.together(rig, Unreliable, edits=15) == (16, 8)
