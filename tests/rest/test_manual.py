"""The examples of the API's manual, with curl, and with a client generated for TypeScript."""

import re
import subprocess
from pathlib import Path

import pytest

from tests.node import programs

MANUAL = (Path(__file__).parents[2] / "docs/api.md").read_text()


def example(language):
    return re.search(rf"^```{language}\n(.*?)^```", MANUAL, re.DOTALL | re.MULTILINE)[1]


@pytest.mark.long
def test_the_examples_run_one_after_the_other(store, server, tmp_path):
    variables = {"KBFS_URL": server.url, "KBFS_TOKEN": store.token(owner=True), "no_proxy": "*"}
    script = example("sh").split("\n", 2)[2]  # the first two lines start a server, and find it
    said = subprocess.check_output(["bash", "-ec", script], cwd=tmp_path, env=store.env | variables)
    assert b'"text":"Ship on Friday."' in said

    project = programs.project_in(tmp_path)
    description = f"{server.url}/api/v1/openapi.json"
    programs.run("openapi-typescript", description, "-o", "kbfs.d.ts", cwd=project)
    mistake = "// @ts-expect-error\nconst wrong: number = turn.prompt;\n"
    (project / "example.ts").write_text(example("ts") + mistake)
    options = "--strict", "--module", "nodenext", "--target", "es2022", "--skipLibCheck"
    programs.run("tsc", *options, "example.ts", cwd=project)
    assert "+Ship on Monday." in programs.run("node", "example.js", cwd=project, **variables)
    assert store.text("plan.md", base="notes") == "Ship on Monday.\n"
    assert (
        store.json("log", "notes/plan.md")[-1]["author"] == "writer (approved by ann@example.com)"
    )
