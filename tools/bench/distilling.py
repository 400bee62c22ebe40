"""Reading a repository's vocabulary, beside `git grep`."""

import subprocess
from collections.abc import Iterator

from kbfs.distill import lexicon, repository
from tools.bench import prose
from tools.bench.rig import Rig, timed
from tools.bench.table import Row, agree, compare


def vocabulary(rig: Rig) -> Iterator[Row]:
    """The tables of word frequencies are loaded before, as they do not depend on the repository."""
    count = rig.scaled(20_000)
    with rig.scratch() as root:
        subprocess.run(["cp", "-rl", rig.prose(count) / "docs", root], check=True)
        rig.sh("git init -q && git add --intent-to-add .", root)
        rig.warm(root)
        lexicon.frequency("")
        seconds, lines = rig.sh(f"git grep -F '{prose.NEEDLE}'", root)
        agree("git grep", len(lines), prose.NEEDLES)
        ours = timed(repository.vocabulary, root, [])
    yield compare(f"`distill` reads {count:,} files", [ours], {"`git grep`": [seconds]}, 10)
