"""The sharing benchmark's account, with stand-ins for the real clients."""

import pytest

from tools.bench import sharing
from tools.bench.clients import ToolFailed
from tools.bench.memories import Memory
from tools.bench.rig import Rig


class Careful:
    def read(self, file):
        return file.read_text()

    def edit(self, file, old, new):
        try:
            file.write_text(file.read_text().replace(old, new))
        except OSError as error:
            raise ToolFailed from error


class Forgetful(Careful):
    def edit(self, file, old, new):
        """Acknowledges an edit that it does not make."""


class Hesitant(Forgetful):
    calls = 0

    def edit(self, file, old, new):
        """Refuses each turn's first try at each of its three documents."""
        self.calls += 1
        if (self.calls - 1) % 6 < 3:
            raise ToolFailed


def test_refusals_and_quiet_losses_are_counted_on_a_mount(tmp_path, monkeypatch):
    monkeypatch.setattr(sharing, "_TEAMS", [("ann", "bob")])
    rig = Rig(tmp_path, 0, 1)
    try:
        tools = {"careful": Careful(), "forgetful": Forgetful(), "hesitant": Hesitant()}
        counts = sharing.measure(rig, tmp_path, tools, ())
    finally:
        rig.server.stop()
    assert [counts["careful"][key] for key in ("edits", "quiet", "told")] == [12, 0, 0]
    assert (counts["forgetful"]["refused"], counts["forgetful"]["quiet"]) == (0, 12)
    assert (counts["hesitant"]["refused"], counts["hesitant"]["told"]) == (12, 0)


@pytest.mark.parametrize(
    ("is_stored", "conflicts", "faults"),
    [(True, 0, {}), (True, 1, {"false": 1}), (False, 0, {"quiet": 1}), (False, 1, {"told": 1})],
)
def test_a_conflict_is_false_without_a_loss_and_a_loss_quiet_without_one(
    is_stored, conflicts, faults
):
    memory = Memory("client", "end", ["ann"])
    text = memory.first_text
    memory.record("ann", 1, was_refused=False, has_landed=True, before=text)
    final = text.replace(*memory.change(text, "ann", 1)) if is_stored else text
    assert +memory.counts(final, conflicts) == {"edits": 1} | faults
