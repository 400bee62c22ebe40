"""Real tools that fill scratch. They install from packages that are made here."""

import io
import json
import shutil
import sys
import tarfile
import zipfile

import pytest

pytestmark = pytest.mark.long

COUNTING = """
from kbfs.store.postgres.backend import Postgres
def counting(method):
    async def counted(self, call, *args, **options):
        with open({log!r}, "a") as log:
            print(getattr(call, "name", method.__name__), file=log)
        return await method(self, call, *args, **options)
    return counted
Postgres.perform, Postgres.commit = counting(Postgres.perform), counting(Postgres.commit)
"""
MODULES = {f"part{n}": f"{n}\n" for n in range(100)}


def venv(folder):
    script = f"{sys.executable} -m venv .venv; .venv/bin/pip --version | grep -q kb/.venv"
    return {}, script, [".venv"]


def uv(folder):
    info = {
        "METADATA": "Metadata-Version: 2.1\nName: dep\nVersion: 1\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(folder / "dep-1-py3-none-any.whl", "w") as wheel:
        for name, text in MODULES.items():
            wheel.writestr(f"dep/{name}.py", text)
        for name, text in info.items():
            wheel.writestr(f"dep-1.dist-info/{name}", text)
    script = f"""uv sync --no-config --offline --no-index --find-links '{folder}' \
        --cache-dir '{folder}/cache' --python {sys.executable}
        .venv/bin/python -c 'import dep.part9'"""
    project = "[project]\nname = 'p'\nversion = '1'\ndependencies = ['dep']\n"
    return {"pyproject.toml": project}, script, [".venv"]


def npm(folder):
    files = {f"{name}.js": text for name, text in MODULES.items()} | {
        "package.json": json.dumps({"name": "dep", "version": "1.0.0", "bin": "bin.js"}),
        "bin.js": "#!/usr/bin/env node\nrequire('./part9')\n",
    }
    with tarfile.open(folder / "dep.tgz", "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"package/{name}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    script = f"""npm install --offline --no-audit --no-fund --no-update-notifier \
        --cache '{folder}/cache'; node_modules/.bin/dep"""
    project = json.dumps({"name": "p", "dependencies": {"dep": f"file:{folder}/dep.tgz"}})
    return {"package.json": project}, script, ["node_modules"]


def py_test(folder):
    script = f"env -u PYTHONDONTWRITEBYTECODE {sys.executable} -m pytest -q"
    return {"test_a.py": "def test(): pass\n"}, script, [".pytest_cache", "__pycache__"]


@pytest.mark.parametrize("way", ["mount", "copy"])
@pytest.mark.parametrize("tool", [venv, uv, npm, py_test])
def test_a_tool_works_and_its_files_cost_no_request(store, tmp_path, tool, way):
    if tool in (uv, npm) and not shutil.which(tool.__name__):
        pytest.skip(f"{tool.__name__} is not installed")
    files, script, generated = tool(tmp_path)
    store.mode, log = way, tmp_path / "calls"
    store.seed(files | {"a.md": "a\n"})
    mount = store.mount(env=store.with_patch(COUNTING.format(log=str(log))))
    log.write_text("")
    mount.sh(script)
    made = int(mount.sh(f"find {' '.join(generated)} | wc -l"))
    report = mount.unmount()
    assert (report.scratch, report.exit_code) == ([f"kb/{name}" for name in generated], 0)
    locks = store.texts().keys() - {*files, "a.md"}
    assert locks <= {"uv.lock", "package-lock.json"}
    calls = log.read_text().split()
    assert locks or "commit" not in calls
    # Polls go by the clock. The rest is for the project's own files, and the run's end.
    assert 0 < len([call for call in calls if call != "poll_links"]) < 25, (made, calls)
