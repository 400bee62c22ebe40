"""Each adapter against its package's own local implementation, on seeded random commands.

The packages take seconds to import, and every worker collects this file, so each test imports what
it needs itself.
"""

import random
import re

import pytest

import kbfs
from tests.extraction.files import word
from tests.support import tree

PATHS = ["/a.md", "/b.md", "/ç.txt", "/d", "/d/a.md", "/d/e/f.md", "/g/.h", "/a.md/x"]
WORDS = ["one", "two", "três", "o", "one\ntwo", "\n"]
STEPS = 250


def text(rng):
    return "".join(rng.choice([*WORDS, "\n", " "]) for _ in range(rng.randrange(9)))


def files(folder):
    return {path: data for path, data in tree(folder).items() if data is not None}


def stored(store):
    return {path.removeprefix("top/"): store.bytes(path) for path in store.ls() if path != "keep"}


def memory_command(rng):
    path = "/memories" + rng.choice([*PATHS, "", "/../x"])
    lines = rng.choice([None, [1, 2], [2, -1]])
    return {"path": path} | rng.choice(
        [
            {"command": "view", "view_range": lines},
            *[{"command": "create", "file_text": text(rng)}] * 2,
            {"command": "str_replace", "old_str": rng.choice(WORDS), "new_str": text(rng)},
            {"command": "insert", "insert_line": rng.randrange(-1, 4), "insert_text": text(rng)},
            {"command": "rename", "old_path": path, "new_path": "/memories" + rng.choice(PATHS)},
            {"command": "delete"},
        ]
    )


def memory_outcome(tool, command):
    """Whether it failed, or else the lines and the documents that it shows."""
    from anthropic.lib.tools import ToolError

    try:
        said = tool.call(command)
    except ToolError:
        return "error"
    if command["command"] == "view":
        listed = {*re.findall(r"\t(/memories/.*[^/\n])$", said, re.MULTILINE)} - {command["path"]}
        return re.findall(r"^ *(\d+)\t(.+)$", said, re.MULTILINE), listed
    return "done"


@pytest.mark.parametrize("seed", range(3))
def test_the_memory_tool_does_as_the_local_one(store, api, tmp_path, seed):
    from anthropic.tools.memory import BetaLocalFilesystemMemoryTool

    from kbfs.adapters.anthropic import MemoryTool

    store.seed({"keep": "so that nothing is held"})
    rng, theirs = random.Random(seed), BetaLocalFilesystemMemoryTool(str(tmp_path / "local"))
    with api.tools("ann") as run:
        ours = MemoryTool(run, "kb/top")
        for _ in range(STEPS):
            command = memory_command(rng)
            # Anthropic's docs let `create` replace a file, where its local tool refuses.
            path = tmp_path / f"local{command['path']}"
            if command["command"] == "create" and path.is_file():
                path.unlink()
            assert memory_outcome(ours, command) == memory_outcome(theirs, command), command
    assert stored(store) == files(tmp_path / "local/memories") and run.report.exit_code == 0


async def test_the_async_memory_tool_and_what_a_model_may_get_wrong(run, store):
    from anthropic.lib.tools import ToolError

    from kbfs.adapters.anthropic import AsyncMemoryTool

    async with kbfs.tools("ann", database_url=store.url) as run:
        tool = AsyncMemoryTool(run, "kb/dir")
        assert "1\t# A" in await tool.call({"command": "view", "path": "/memories/a.md"})
        for command, words in (
            ({"command": "view", "path": "/memoriesa.md"}, "must start with /memories/"),
            ({"command": "view", "path": "/memories/../list"}, '".."'),
            ({"command": "view", "path": "/memories/x"}, "kb/dir/ is what you know as /memories/"),
            ({"command": "create", "path": "/memories/x"}, "`file_text` is missing"),
        ):
            with pytest.raises(ToolError, match=re.escape(words)):
                await tool.call(command)


def backend_outcome(backend, name, arguments):
    result = getattr(backend, name)(*arguments)
    if isinstance(result, list):
        return [(each.path, bool(each.error), getattr(each, "content", None)) for each in result]
    if result.error:
        return "error"
    if name == "grep":  # theirs searches hidden files only where ripgrep is missing
        result.matches = [each for each in result.matches if "/." not in each["path"]]
    for field in ("entries", "matches"):
        if hasattr(result, field):
            rows = (
                {k: v for k, v in e.items() if k != "modified_at"} for e in getattr(result, field)
            )
            return sorted(sorted(row.items()) for row in rows)
    return result


def backend_command(rng):
    path, folder = rng.choice(PATHS), rng.choice(["/", "/d/e", "/none"])
    return rng.choice(
        [
            ("ls", [rng.choice([path, folder])]),
            ("read", [path, rng.randrange(3), rng.choice([0, 1, 2000])]),
            *[("write", [path, text(rng)])] * 2,
            ("edit", [path, rng.choice(WORDS), text(rng), rng.random() < 0.5]),
            ("delete", [path]),
            ("grep", [rng.choice(WORDS[:4]), folder, rng.choice([None, "*.md"])]),
            ("glob", [rng.choice(["*.md", "**/*", "d/*", "*.{md,txt}"]), folder]),
            ("upload_files", [[(path, text(rng).encode())]]),
            ("download_files", [[path]]),
        ]
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_backend_does_as_the_local_one(store, api, tmp_path, seed):
    from deepagents.backends import FilesystemBackend

    from kbfs.adapters.deepagents import Backend

    store.seed({"keep": "so that nothing is held"})
    (tmp_path / "local").mkdir()
    rng, theirs = random.Random(seed), FilesystemBackend(tmp_path / "local")
    with api.tools("ann") as run:
        ours = Backend(run, "kb/top")
        for _ in range(STEPS):
            command = backend_command(rng)
            assert backend_outcome(ours, *command) == backend_outcome(theirs, *command), command
    assert stored(store) == files(tmp_path / "local") and run.report.exit_code == 0


def answers(run, calls, **options):
    """What a deep agent's tools say to these calls."""
    from deepagents import create_deep_agent
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langchain_core.messages import AIMessage

    from kbfs.adapters.deepagents import Backend

    class Script(GenericFakeChatModel):
        """Stands in for a model, and makes the calls that it is given."""

        def bind_tools(self, *_, **__):
            return self

    turns = [
        AIMessage("", tool_calls=[{"name": n, "args": a, "id": f"{n}{id(a)}"}]) for n, a in calls
    ]
    model = Script(messages=iter([*turns, "Done."]))
    agent = create_deep_agent(model, backend=Backend(run, "kb"), **options)
    messages = agent.invoke({"messages": "Go."})["messages"]
    return [each.text for each in messages if each.type == "tool"]


def test_a_deep_agent_replaces_only_what_it_has_read(store, run):
    calls = [
        ("write_file", {"file_path": "/list", "content": "jam\n"}),
        ("read_file", {"file_path": "/list"}),
        ("write_file", {"file_path": "/list", "content": "milk\neggs\njam\n"}),
        ("edit_file", {"file_path": "/dir/a.md", "old_string": "A", "new_string": "Z"}),
    ]
    said = answers(run, calls, memory=["/list"])  # the model gets that without its comments
    assert "read none of it" in said[0] and "eggs" in said[1]
    assert (store.text("list"), store.text("dir/a.md")) == ("milk\neggs\njam\n", "# Z\n")


def test_neither_adapter_lets_a_model_replace_a_file_whose_text_it_has_read(store, run):
    from anthropic.lib.tools import ToolError

    from kbfs.adapters.anthropic import MemoryTool

    store.put("a.docx", stored := word(Scope="All staff."))
    run.checkpoint()
    path = {"file_path": "/a.docx"}
    said = answers(run, [("read_file", path), ("write_file", path | {"content": "mine"})])
    assert "All staff." in said[0] and "not plain text" in said[1]
    tool, path = MemoryTool(run, "kb"), {"path": "/memories/a.docx"}
    assert "All staff." in tool.call({"command": "view"} | path)
    with pytest.raises(ToolError, match="not plain text"):
        tool.call({"command": "create", "file_text": "mine"} | path)
    assert store.bytes("a.docx") == stored


def test_a_deep_agent_knows_only_the_lines_that_its_framework_passed_on(store, run):
    store.put("list", "".join(f"{n:<1023}\n" for n in range(95)) + "theirs\n")
    write = ("write_file", {"file_path": "/list", "content": "mine\n"})
    reads = [("read_file", {"file_path": "/list", "offset": n, "limit": 96}) for n in (0, 38, 76)]
    said = answers(run, [reads[0], write])
    assert "next offset 38" in said[0] and "truncated" not in said[0] and "offset=38 " in said[1]
    assert "theirs" in answers(run, reads[1:])[1] and "rror" not in answers(run, [write])[0]
    assert store.text("list") == "mine\n"


def test_a_harness_can_lower_the_bound_of_each_adapter(store, api):
    from kbfs.adapters.anthropic import MemoryTool
    from kbfs.adapters.deepagents import Backend

    store.seed({"a": "line\n" * 1000, "long": "x" * 3000})
    with api.tools("ann", max_bytes=1000) as run:
        backend, memory = Backend(run, "kb"), MemoryTool(run, "kb")
        for name in ("a", "long"):
            assert 400 < len(backend.read(f"/{name}").file_data["content"]) < 1000
            assert 400 < len(memory.call({"command": "view", "path": f"/memories/{name}"})) < 1000
            assert backend.write(f"/{name}", "mine").error


def test_a_download_allows_an_upload_over_just_that_version(store, run):
    from kbfs.adapters.deepagents import Backend

    backend = Backend(run, "kb")
    backend.download_files(["/list"])
    assert [each.error for each in backend.upload_files([("/list", b"one\n")] * 2)] == [None] * 2
    store.put("list", "one\ntheirs\n")
    assert "was refused" in backend.upload_files([("/list", b"two\n")])[0].error


def test_the_backend_refuses_a_glob_that_leaves_out(run):
    from kbfs.adapters.deepagents import Backend

    backend = Backend(run, "kb")
    assert "!" in backend.glob("!*.md").error and "!" in backend.grep("a", glob="!*.md").error


def test_the_framework_s_own_files_stay_out_of_the_base(store, run):
    from kbfs.adapters.deepagents import Backend

    def long_answer() -> str:
        """Answers at length."""
        return "needle\n" + "hay\n" * 30_000

    before = store.names_ever()
    calls = [
        ("long_answer", {}),
        ("grep", {"pattern": "needle", "path": "/large_tool_results"}),
        ("write_file", {"file_path": "/conversation_history/old.md", "content": "we said"}),
        ("read_file", {"file_path": "/conversation_history/old.md"}),
    ]
    said = answers(run, calls, tools=[long_answer])
    assert "/large_tool_results/long_answer" in said[1] and "we said" in said[3]
    backend, blob = Backend(run, "kb"), f"/blobs/{'0' * 64}"
    backend.upload_files([(blob, b"\0"), ("/./large_tool_results/z", b"z")])
    assert backend.download_files([blob])[0].content == b"\0" and store.names_ever() == before


def test_the_memory_tool_deletes_by_str_replace_and_creates_over_what_it_has_viewed(store, run):
    from anthropic.lib.tools import ToolError

    from kbfs.adapters.anthropic import MemoryTool

    tool, path = MemoryTool(run, "kb"), {"path": "/memories/list"}
    tool.call({"command": "str_replace", "old_str": "milk\n"} | path)
    with pytest.raises(ToolError, match="none of it; read it first, or use str_replace"):
        tool.call({"command": "create", "file_text": "jam\n"} | path)
    assert store.text("list") == "eggs\n" and tool.call({"command": "view"} | path)
    tool.call({"command": "create", "file_text": "jam\n"} | path)
    assert store.text("list") == "jam\n"
