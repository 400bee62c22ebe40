"""Seeded histories, beside a plain folder that is copied at each snapshot."""

import random
import shutil
import subprocess

import pytest

import kbfs
from tests.support import EXAMPLES, tree

WORDS = ["walrus", "walruses", "harbour", "refund", "refunds", "policy", "C++", "tide"]
QUERIES = ("walrus", "refund policy tide", '"refund policy"', "C++ harbour")


class Twin:
    """Makes each random change in the base `kb`, and in a folder."""

    def __init__(self, api, folder, seed):
        self.api, self.folder, self.chance = api, folder, random.Random(seed)
        folder.mkdir()

    def change(self):
        pick, now = self.chance.choice, tree(self.folder)
        folder = pick(["", *(f"{path}/" for path in sorted(now) if now[path] is None)])
        old, new = pick(sorted(now) or ["a"]), folder + pick("abcde")
        action = pick(["write"] * 4 + ["folder", "move", "move", "remove", "return"])
        if action == "write" and now.get(path := pick([old, new]), b"") is not None:
            # Few words, so that many documents have the same score.
            text = " ".join(self.chance.choices(WORDS, k=self.chance.randint(1, 3))) + "\n"
            (self.folder / path).write_text(text)
            self.api.write(f"kb/{path}", text.encode(), force=True)
        elif action == "folder" and new not in now:
            (self.folder / new).mkdir()
            self.api.make_folder(f"kb/{new}")
        elif action == "move" and old in now and new not in now and not new.startswith(old):
            (self.folder / old).rename(self.folder / new)
            self.api.move(f"kb/{old}", f"kb/{new}")
        elif action == "remove" and any(v and not p.startswith(old) for p, v in now.items()):
            subprocess.run(["rm", "-r", self.folder / old], check=True)
            self.api.remove(f"kb/{old}", recursive=True)
        elif action == "return" and new not in now and (trash := self.api.trash("kb")):
            self.api.restore(f"kb/{new}", id=min(trash, key=lambda each: (each.at, each.path)).id)
            (self.folder / new).write_bytes(self.api.read(f"kb/{new}").data)


def answers(api, agent):
    with api.tools(agent) as run:
        found = [run.call("search", {"query": query}) for query in QUERIES]
        found += [run.call("grep", {"pattern": word}) for word in ("walrus", "[rt]")]
        found += [run.call("glob", {"pattern": "kb/**"}), run.call("list", {"path": "kb"})]
    assert not any(each.is_error for each in found), found
    return [each.text for each in found]


def documents(found):
    return {path: data for path, data in found.items() if data is not None}


def check(store, api, name, oracle, told):
    api.link("judge", "kb", at=name)
    assert answers(api, "judge") == told
    with kbfs.connect(api.credential("judge")) as judge:
        texts = {each.path: judge.read(f"kb/{each.path}").data for each in judge.documents("kb")}
        assert texts == documents(oracle)
        assert judge.base("kb")[1::6] == (len(texts), sum(map(len, texts.values())))
        assert judge.count("kb") == len(texts)
        assert {each.path for each in judge.browse("kb").items} == {
            p for p in oracle if "/" not in p
        }
        for path, data in texts.items():
            assert (
                judge.read(f"kb/{path}", version=judge.versions(f"kb/{path}")[-1].version).data
                == data
            )
        for query in QUERIES:
            best = judge.rank("kb", query, limit=100)
            assert judge.rank("kb", query, limit=2) == best[:2]
            assert {e[:4] for e in best} == {
                e[:4] for e in api.rank(f"as-{name}", query, limit=100)
            }


@pytest.mark.parametrize("seed", range(max(EXAMPLES // 20, 4)))
def test_a_snapshot_stays_what_the_folder_was(store, api, tmp_path, seed):
    api.create_base("kb")
    api.configure_base("kb", retention=0)
    twin, taken = Twin(api, tmp_path / "now", seed), {}
    for turn in range(5):
        for _ in range(30):
            twin.change()
        if seed % 2:
            api.build_index("kb")
        if turn < 4:
            api.create_snapshot("kb", name := f"s{turn}")
            oracle = shutil.copytree(twin.folder, tmp_path / name)
            api.create_base(f"as-{name}")
            api.import_folder(f"as-{name}", oracle)
            api.link("judge", "kb", at=name)
            taken[name] = tree(oracle), answers(api, "judge")
        if turn == 3:
            api.delete_snapshot("kb", dropped := twin.chance.choice(["s0", "s1", "s2"]))
            del taken[dropped]
        if turn == 4 or twin.chance.random() < 0.5:
            check(store, api, name := twin.chance.choice(sorted(taken)), *taken[name])
            api.gc("kb")

    # gc has left the texts that something shows, and no others.
    shown = [tree(twin.folder), *(oracle for oracle, _ in taken.values())]
    stored = store.sql(
        "select data from kbfs.blobs b, kbfs.bases where name = 'kb' and id = base_id"
    )
    assert {data for (data,) in stored} == {v for each in shown for v in each.values() if v}

    store.mode, reused = ("mount", "copy")[seed // 2 % 2], store.mount_point()
    for name, (oracle, told) in taken.items():
        check(store, api, name, oracle, told)
        mount = store.mount("judge", at=reused)
        assert tree(mount.kb) == oracle
        mount.unmount()
        api.export_folder("kb", out := tmp_path / f"out-{name}", at=name)
        assert tree(out) == oracle
        # A patch leaves out empty folders, and one may be in a document's way.
        subprocess.run(
            ["find", out, "-mindepth", "1", "-type", "d", "-empty", "-delete"], check=True
        )
        patch = api.diff_since("kb", name).encode()
        subprocess.run(["git", "apply", "--allow-empty"], input=patch, cwd=out, check=True)
        assert documents(tree(out)) == documents(tree(twin.folder))

    for name, (oracle, _) in taken.items():
        before, part = tree(store.export()), twin.chance.choice(sorted(oracle))
        if not any(before.get(part[:end]) for end in range(len(part))):  # no document is in its way
            api.restore(f"kb/{part}", at=name)
            expected = {p: v for p, v in before.items() if not p.startswith(part)}
            expected |= {
                p: v for p, v in oracle.items() if p.startswith(part) or part.startswith(p)
            }
            assert tree(store.export()) == expected
        before, done = tree(store.export()), api.restore("kb", at=name)
        assert tree(store.export()) == oracle and api.diff_since("kb", name) == ""
        assert not api.undo(done.run).left and tree(store.export()) == before
