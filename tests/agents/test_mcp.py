"""`kbfs mcp`, with the official client, and line by line as an older one."""

import json
import re
import signal
import subprocess

import pytest
import trio

from tests.support import KBFS, wait_for


async def test_the_official_client(store):
    import mcp  # it is slow to import, and each worker collects this file

    await trio.to_thread.run_sync(store.seed, {"a": "milk\n", "b": "2\n"})
    server = mcp.StdioServerParameters(command=KBFS, args=["mcp", "ann"], env=store.env)
    async with mcp.Client(server) as client:
        assert "Your knowledge bases are: kb." in client.instructions
        hints = {tool.name: tool.annotations for tool in (await client.list_tools()).tools}
        assert {n for n in hints if hints[n].read_only_hint} == {
            *["list", "glob", "grep", "search", "read", "history"]
        }
        assert {n for n in hints if hints[n].destructive_hint} == {
            *["edit", "write", "move", "delete"]
        }
        assert (await client.call_tool("read", {"path": "kb/a"})).content[0].text == "     1\tmilk"
        await trio.to_thread.run_sync(store.put, "a", "milk\nchá\n")
        refused = await client.call_tool("write", {"path": "kb/a", "content": "rice\n"})
        assert refused.is_error and "| +chá" in refused.content[0].text
        await client.call_tool("edit", {"path": "kb/a", "old": "milk", "new": "rice"})
        assert not (await client.call_tool("delete", {"path": "kb/b"})).is_error
    assert await trio.to_thread.run_sync(store.texts) == {"a": "rice\nchá\n"}
    assert await trio.to_thread.run_sync(store.kinds) == [("stale-write", "a", "retried")]


class OldClient(subprocess.Popen):
    def __init__(self, store, *flags):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        super().__init__([KBFS, "mcp", "ann", *flags], env=store.env | {"LC_ALL": "C"}, **pipes)
        client = {"name": "old", "version": "1"}
        greeting = self.ask(
            "initialize", protocolVersion="2024-11-05", capabilities={}, clientInfo=client
        )
        assert greeting["protocolVersion"] == "2024-11-05" and "kb" in greeting["instructions"]
        self.send(method="notifications/initialized")

    def send(self, **message):
        self.stdin.write(json.dumps({"jsonrpc": "2.0"} | message).encode() + b"\n")
        self.stdin.flush()

    def ask(self, method, **params):
        self.send(id=1, method=method, params=params)
        return json.loads(self.stdout.readline())["result"]

    def call(self, name, **arguments):
        return self.ask("tools/call", name=name, arguments=arguments)


@pytest.mark.parametrize("ending", ["stdin", "SIGTERM", "SIGKILL"])
def test_how_the_run_ends(store, ending):
    store.seed({"a": "1", "b": "2"})
    with OldClient(store) as client:
        assert len(client.ask("tools/list")["tools"]) == 11
        assert client.call("read", path="kb/none")["isError"]
        client.call("write", path="kb/ação", content="ã")
        client.call("delete", path="kb/a")
        wait_for(store.journal_size)
        if ending == "stdin":
            client.stdin.close()
        else:
            client.send_signal(getattr(signal, ending))
        code, said = client.wait(30), client.stderr.read()
    store.cli("recover")
    if ending == "SIGKILL":
        assert len(store.holds()) == 1 and "a" in store.ls()
    else:
        assert (code, store.texts()) == (0, {"b": "2", "ação": "ã"})
        assert b"1 deleted" in said and said.count(b"\n") == 1


def test_it_makes_a_checkpoint_when_idle(store):
    store.seed({"a": "1", "b": "2"})
    with OldClient(store, "--checkpoint-after", "0.2") as client:
        for old, new in ("ac", "bd"):
            client.call("move", source=f"kb/{old}", destination=f"kb/{new}")
            wait_for(lambda new=new: new in store.ls())


def test_an_unknown_agent_is_named_and_stdout_stays_clean(store):
    done = store.cli("mcp", "nobody", code=1)
    assert done.out == "" and 'no agent "nobody"' in done.err


@pytest.mark.parametrize(("flags", "bound"), [((), 9000), (("--max-bytes", "2000"), 2000)])
def test_no_answer_is_longer_than_its_client_takes(store, flags, bound):
    lines = [f'"知识库" {n}\t' * 20 for n in range(100)]
    store.seed({"a": "\n".join(lines), "b": "old\n", "long": "知" * bound})
    with OldClient(store, *flags) as client:

        def call(name, **arguments):
            text = client.call(name, **arguments)["content"][0]["text"]
            assert len(json.dumps(text, ensure_ascii=False).encode()) <= bound
            return text

        call("grep", pattern="知")
        call("read", path="kb/long")
        assert "none of it" in call("write", path="kb/long", content="x")
        shown, offset = [], "1"
        while offset:
            assert "was not replaced" in call("write", path="kb/a", content="x")
            page = call("read", path="kb/a", offset=int(offset))
            shown += re.findall(r"(?m)^ *\d+\t(.*)", page)
            offset = "".join(re.findall(r"offset=(\d+)", page))
        assert shown == lines and call("write", path="kb/a", content="x") == "Wrote kb/a."
        call("read", path="kb/b")
        store.put("b", "\n".join(lines))
        assert "was refused" in call("write", path="kb/b", content="x")


def test_calls_that_are_sent_at_once_run_in_order_and_are_answered_after_stdin_closes(store):
    store.seed({"a": ""})
    with OldClient(store) as client:
        for n in range(30):
            call = {"name": "append", "arguments": {"path": "kb/a", "content": f"{n}\n"}}
            client.send(id=n, method="tools/call", params=call)
        client.send(id=30, method="tools/call", params={"name": 7})
        answers = [json.loads(line) for line in client.communicate()[0].splitlines()]
    assert [each["id"] for each in answers] == [*range(31)] and "error" in answers[30]
    assert not any(each["result"]["isError"] for each in answers[:30])
    assert store.text("a").split() == [str(n) for n in range(30)]


def test_it_says_when_it_uses_the_private_store(store, private_home):
    env = {"KBFS_DATABASE_URL": "", "KBFS_HOME": str(private_home), "PGSSLNEGOTIATION": "direct"}
    said = store.cli("mcp", "ann", env=env, code=1).err
    assert f"private Postgres in {private_home}" in said and 'no agent "ann"' in said
