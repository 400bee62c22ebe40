import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from kbfs.frontends.fuse import mounts
from tests.support import tree
from tools.soak.crashes import soak
from tools.soak.replicas import Replicas

DEMO = Path(__file__).parents[2] / "tools/demo.sh"


def test_a_short_soak_loses_nothing():
    result = soak(writes=300, faults=10, seed=3)
    assert set(result["must be 0"].values()) == {0}, result
    assert result["acknowledged writes"] >= 300 and len(result["faults"]) > 1


@pytest.mark.timeout(600)
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can make the chain's namespaces")
def test_a_short_soak_through_the_chain_loses_nothing():
    result = soak(writes=50, faults=4, seed=3, kind=Replicas)
    assert set(result["must be 0"].values()) == {0}, result
    assert result["acknowledged writes"] > 20 and result["faults"]["replica killed"]


def test_the_demo_shows_an_edit_a_refusal_and_a_hold_and_leaves_the_user_s_things(store, tmp_path):
    source, scratch = tmp_path / "my docs", tmp_path / "scratch"
    scratch.mkdir()
    source.mkdir()
    (source / ".hidden").write_text("text")
    before = store.rows()
    said = subprocess.check_output(
        [DEMO, source], env=store.env | {"TMPDIR": str(scratch)}, text=True
    )
    assert "Releases go out on Thursday.\nBo is on call.\n" in said
    assert "stale-write" in said and "would-empty" in said
    assert (store.rows(), tree(source), tree(scratch)) == (before, {".hidden": b"text"}, {})
    assert not [each for each in mounts.all_mounts() if each.path.is_relative_to(scratch)]


@pytest.mark.timeout(600)
def test_the_benchmark_runs_and_checks_its_answers():
    works = {"cache": "| Documents fetched", "append": "| 100 appends", "pages": "| All 24"}
    works["first"] = "| A store's first `import`, of 100 |"
    works["judging"] = "| Save 100 KB in place, after 100 outside versions |"
    works["mcp"] = "| `edit` of 4 KB over /mcp, protocol 2026-07-28 |"
    works["fleet"] = "| Errors; leases lost | 0; 0 |"
    command = [sys.executable, "-m", "tools.bench", "--scale=0", "--repeats=1", *works]
    table = subprocess.check_output(command, cwd=DEMO.parents[1], text=True)
    assert all(row in table for row in works.values())


@pytest.mark.timeout(600)
def test_the_benchmark_runs_over_https_and_counts_requests_both_ways():
    works = ("https", "replica", "streaming")
    command = [sys.executable, "-m", "tools.bench", "--scale=0", "--repeats=1", *works]
    table = subprocess.check_output(command, cwd=DEMO.parents[1], text=True)
    assert len(re.findall(r"polls\) \| [1-9]\d* \(\d+\) \| directly [1-9]", table)) == 3
    assert "| Errors; leases lost | 0; 0 |" in table
    assert "any other failure | 0; 0 |" in table
    assert "| Memory: a replica that stores and reads 2 MiB |" in table
