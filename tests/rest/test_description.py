"""The server against its OpenAPI description, with programs that nobody here wrote."""

import subprocess
import sys
from pathlib import Path

import pytest

from kbfs import AsyncStore
from tests.support import EXAMPLES

pytestmark = pytest.mark.long

# Most of the requests aim at what is there, so that answers other than 404 are checked too.
CONFIGURATION = """
hooks = "hooks.py"

[dictionaries]
bases.values = ["kb", "reviewed"]
paths.values = ["a.md", "d/b.md", "d"]
agents.values = ["ann", "bob"]
ids.values = [1]
runs.values = ["{run}"]

[parameters]
"path.base" = {{ dictionary = "bases", probability = 0.8 }}
"path.path" = {{ dictionary = "paths", probability = 0.6 }}
"path.agent" = {{ dictionary = "agents", probability = 0.6 }}
"path.id" = {{ dictionary = "ids", probability = 0.6 }}
"path.run" = {{ dictionary = "runs", probability = 0.6 }}

# No schema can say which names, cursors and patterns are valid, or which conditions hold.
[checks.positive_data_acceptance]
expected-statuses = ["2xx", "304", "400", "403", "404", "409", "410", "412", "413", "422", "428"]
"""
# It would send the same few keys again and again, and those requests would reach no route.
HOOKS = """
import schemathesis

@schemathesis.hook
def before_load_schema(context, description):
    for methods in description["paths"].values():
        for each in methods.values():
            each["parameters"] = [p for p in each["parameters"] if p["name"] != "idempotency-key"]
"""


@pytest.mark.timeout(900)
def test_schemathesis_finds_no_fault(store, server, tmp_path):
    store.seed({"x": "1"}, "reviewed", review=True)
    store.cli("put", "kb/a.md", "--expect", "7", stdin=b"caf\xe9", code=3)
    run = store.turn("echo new > ../reviewed/y; rm -r *")
    store.api(AsyncStore.add_member, "pat", "kb", "viewer")
    (tmp_path / "schemathesis.toml").write_text(CONFIGURATION.format(run=run))
    (tmp_path / "hooks.py").write_text(HOOKS)
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run"),
        f"{server.url}/api/v1/openapi.json",
        *("--header", f"Authorization: Bearer {store.token(owner=True)}"),
        *("--checks", "all", "--seed", "1", "--max-examples", str(EXAMPLES or 10)),
        # The first would cut the test off, and the second would have the server call any host.
        *("--exclude-operation-id", "revoke_token", "--exclude-operation-id", "add_webhook"),
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
