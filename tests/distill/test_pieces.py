"""PiecesOS, as a server of the test's own that speaks its protocol version."""

import json
import threading
from datetime import date, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner

from kbfs.cli.parsing import kbfs
from kbfs.distill import pieces
from kbfs.model.errors import KbfsError

TYPES = {"profile": "HIERARCHICAL_PROFILE_SUMMARY", "brief": "DESCRIPTION", "full": "SUMMARY"}


def summary(key):
    kinds = {"old0": ["profile", "brief"], "old1": ["profile"]}.get(key, TYPES)
    day = date.today() if key == "recent" else date(2020, 1, 1)
    indices = {f"{kind} {key}": n for n, kind in enumerate(kinds)}
    return {
        "id": key,
        "name": "Parser",
        "created": {"value": f"{day}T10:00:00.000Z"},
        "annotations": {"indices": indices | {f"full deleted {key}": -1}},
    }


def annotation(key):
    text = f"### Tasks\n- Fixed the parser, {key}"
    return {"id": key, "type": TYPES[key.split()[0]], "text": text}


def tool(name, arguments):
    if period := arguments.pop("created", None):
        assert period == {"from": f"{date.today() - timedelta(7)}T00:00:00Z"}
        return {"results": [{"summary": {"id": "recent"}, "identifier": "recent"}]}
    if name == "workstream_summaries_full_text_search":
        assert arguments.keys() == {"query", "limit"}
        return {"results": [{"summary": {"id": key}} for key in ("old2", "old100")]}
    if name == "workstream_summaries_vector_search":
        assert arguments.keys() == {"query", "limit", "threshold"} and arguments["limit"] <= 100
        return {"results": [{"identifier": f"old{n}"} for n in range(arguments["limit"])]}
    assert len(arguments["identifiers"]) <= 100
    make = {
        "workstream_summaries_batch_snapshot": summary,
        "annotations_batch_snapshot": annotation,
    }
    return {"items": [make[name](key) for key in arguments["identifiers"]]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if asked["method"] == "initialize":
            info = {"name": "pieces", "version": "1"}
            result = {"protocolVersion": "2025-03-26", "capabilities": {}, "serverInfo": info}
        elif asked["method"] == "tools/call":
            payload = json.dumps(tool(asked["params"]["name"], asked["params"]["arguments"]))
            text = payload if self.path == "/mcp" else "not JSON"
            result = {"content": [{"type": "text", "text": text}], "isError": self.path == "/off"}
        else:
            result = None
        body = json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}) if result else ""
        self.send_response(500 if self.path == "/down" else 200 if result else 202)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(b"" if self.path == "/down" else body.encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_both_searches_are_read_in_batches_and_never_the_profile(server, repo):
    def kept(*flags):
        arguments = ["distill", "pieces", f"--pieces-url={server}/mcp", f"--repo={repo}", *flags]
        arguments += [f"--target={repo}/AGENTS.md", "--dry-run", "--json"]
        found = json.loads(CliRunner().invoke(kbfs, arguments, catch_exceptions=False).stdout)
        return {line.removeprefix("Fixed the parser, ") for line in found["kept"]}

    assert kept() == {"brief old0", *(f"full old{n}" for n in range(2, 101))}
    assert kept("--days=7") == {"full recent"}  # which is not among the best of all time


@pytest.mark.parametrize(
    ("path", "said"), [("down", "did not answer"), ("off", "refused"), ("odd", "does not know")]
)
def test_a_failure_is_a_sentence(server, path, said):
    with pytest.raises(KbfsError, match=said):
        pieces.read(f"{server}/{path}", ["tidewater"])
