"""--help and shell completion."""

import importlib
import os
import pkgutil
import re
import shlex
import subprocess
from pathlib import Path

import click

from kbfs import cli
from kbfs.cli.examples import EXAMPLES
from kbfs.cli.parsing import kbfs
from tests.support import KBFS


def commands(group):
    for command in group.commands.values():
        yield command
        if isinstance(command, click.Group):
            yield from commands(command)


def test_every_command_has_an_example_and_every_example_parses(monkeypatch):
    called = []
    for command in commands(kbfs):
        assert "Examples:\n    kbfs " in command.get_help(click.Context(command)), command.name
        monkeypatch.setattr(command, "callback", lambda n=command.name, **_: called.append(n))
    for line in EXAMPLES:
        words = shlex.split(re.split(" [<>#] ", line)[0])[1:]
        kbfs.main(words, standalone_mode=False)
        assert called[-1] in words[:2]


def test_the_help_lists_every_command_once_under_its_job():
    text = subprocess.check_output([KBFS, "--help"], text=True)
    jobs = text[text.index("Set up:") :]
    modules = (
        importlib.import_module(m.name) for m in pkgutil.iter_modules(cli.__path__, "kbfs.cli.")
    )
    found = {each for m in modules for each in vars(m).values() if isinstance(each, click.Command)}
    groups = [each for each in found if isinstance(each, click.Group) and each.name != "kbfs"]
    below = {each for group in groups for each in group.commands.values()}
    defined = [each.name for each in found - below if each.name != "kbfs"]
    assert sorted(re.findall(r"^  (\w+)  ", jobs, re.MULTILINE)) == sorted(defined)
    assert re.search(r"Run an agent:\n  mount +Start a run", jobs)


def test_shells_complete_without_a_store(tmp_path):
    env = {"PATH": f"{Path(KBFS).parent}:{os.defpath}", "KBFS_HOME": str(tmp_path)}

    def output(*command, **variables):
        return subprocess.check_output(command, env=env | variables, text=True)

    script = """eval "$(kbfs completion bash)"
        COMP_WORDS=(kbfs conflicts resolve 1 --keep m) COMP_CWORD=5
        _kbfs_completion kbfs; echo "${COMPREPLY[@]}" """
    assert output("bash", "-c", script) == "merged\n"
    for shell, word in (("zsh", "4"), ("fish", "--y")):
        assert f"_KBFS_COMPLETE={shell}_complete" in output(KBFS, "completion", shell)
        asked = {"COMP_WORDS": "kbfs base delete kb --y", "COMP_CWORD": word}
        assert "--yes" in output(KBFS, _KBFS_COMPLETE=f"{shell}_complete", **asked)
    assert os.listdir(tmp_path) == []
