"""MCP's official conformance suite against /mcp, for each protocol that it has requirements for."""

import re

import pytest

from tests.node import programs
from tests.node.client import PROTOCOLS
from tests.oauth.provider import free_port

# These prove that the suite ran. Its exit code leaves out the one on headers, as not yet required.
MUST_PASS = {
    "2025-11-25": {"server-initialize", "tools-list", "dns-rebinding-protection", "ping"},
    "2026-07-28": {"caching", "tools-list", "dns-rebinding-protection", "http-header-validation"},
}


@pytest.mark.long
@pytest.mark.parametrize("protocol", PROTOCOLS.values())
def test_the_suite_passes_but_for_what_needs_its_own_fixtures(store, tmp_path, protocol):
    store.seed({"a.md": "one\n"})
    public = free_port()
    server = store.serve("--public-url", f"http://127.0.0.1:{public}", port=free_port())
    said = programs.run(
        "node",
        *(programs.HERE / "conformance.js", f"{server.url}/mcp", public, store.token(agent="ann")),
        *("--requirements", protocol),
        *("--expected-failures", programs.HERE / "expected-failures.yaml"),
        cwd=tmp_path,
    )
    assert MUST_PASS[protocol] <= {*re.findall(r"✓ (\S+): [1-9]\d* passed, 0 failed", said)}
