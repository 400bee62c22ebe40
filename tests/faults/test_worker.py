"""The worker process at its limits."""

import contextlib

import pytest

from kbfs.worker import Died, Worker

JOBS = """
import sys
from kbfs.worker import serve

def answer(job):
    print("the document says", job)
    print("the document says", job, file=sys.stderr)
    held = None
    while job == "fill":  # small objects leave no room even for an error's traceback
        held = (held, held)
    while job == "spin":
        pass
    return 1 / len(job)

serve(answer, 100 * 10**6)
"""


@pytest.mark.parametrize(
    ("job", "seconds", "lacked_memory", "is_late"),
    [("fill", 60, True, False), ("spin", 0.1, False, True), ("", 60, False, False)],
)
def test_a_job_that_kills_it_names_the_cause_and_prints_nothing(
    job, seconds, lacked_memory, is_late, tmp_path, monkeypatch, capfd
):
    (tmp_path / "jobs.py").write_text(JOBS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with contextlib.closing(Worker("jobs")) as worker:
        with pytest.raises(Died) as death:
            worker.ask(job, seconds)
        assert (death.value.lacked_memory, death.value.is_late) == (lacked_memory, is_late)
        assert worker.ask("next", 60) == 0.25
    assert capfd.readouterr() == ("", "")
