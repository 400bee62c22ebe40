"""Maps a framework's own paths onto a folder of a run."""

import re
from collections.abc import Callable, Mapping

from kbfs.frontends.tools.definitions import check_text
from kbfs.frontends.tools.reading import Found, Reading
from kbfs.model.errors import Invalid, KbfsError
from kbfs.model.names import Ref, names_in
from kbfs.run import paths

# For each phrase that names one of kbfs's own tools, what a framework's model is told instead.
Advice = Mapping[str, str | Callable[[re.Match[str]], str]]


class Root:
    """The folder, as BASE[/FOLDER], that a framework knows as `top`. No path leads out of it."""

    def __init__(self, folder: str, top: str, advice: Advice) -> None:
        self._advice = advice
        self._folder = str(Ref.parse(folder))
        self._top = top.rstrip("/")

    def inner(self, path: str, *, may_be_top: bool = True) -> str:
        """The BASE/PATH of one of the framework's paths."""
        if self._top and not f"{path}/".startswith(f"{self._top}/"):
            raise Invalid(f"A path must start with {self._top}/.")
        names = names_in(check_text("path", path).removeprefix(self._top))
        if not names and not may_be_top:
            raise Invalid(f"{self._top or '/'} itself cannot be changed; name a path in it.")
        return "/".join([self._folder, *names])

    def outer(self, path: str) -> str:
        return self._top + path.removeprefix(self._folder)

    async def find(self, reading: Reading, path: str) -> Found | None:
        """What has a path. The folder itself gives None until the first write makes it."""
        if path == self._folder and not await paths.look_up(*reading.locate(path)):
            return None
        return await reading.find(path)

    def explain(self, error: KbfsError) -> str:
        """Rewords an error for the framework's model, which knows neither kbfs's tools nor
        BASE/PATH. Only the first line is changed, since the rest may quote a document."""
        said, newline, quoted = str(error).partition("\n")
        for phrase, instead in self._advice.items():
            said = re.sub(phrase, instead, said)
        key = f"\n({self._folder}/ is what you know as {self._top}/.)"
        return said + newline + quoted + key * (self._folder in str(error))
