"""The edits that agents make to a shared MEMORY.md, and the account of what became of them."""

from collections import Counter
from collections.abc import Sequence

PATTERNS = ("bullets", "status", "end")


class Memory:
    """One document, which all its agents edit with the same client and in the same pattern."""

    def __init__(self, client: str, pattern: str, agents: Sequence[str]) -> None:
        self.client = client
        self.pattern = pattern
        self.path = f"{client}-{pattern}/memories/MEMORY.md"
        self.first_text = "".join(
            [
                "# Memory\n\n## Status\n",
                # A merge treats lines that stand apart and lines that touch differently.
                *(f"\n- {agent} is idle.\n\n" for agent in agents[:2]),
                *(f"- {agent} is idle.\n" for agent in agents[2:]),
                *(f"\n## Notes of {agent}\n- {agent} has joined.\n" for agent in agents),
                "\n## Log\n- The log begins.\n",
            ]
        )
        self._edits = 0
        self._refused = 0
        self._given_up = 0
        self._lost = 0
        self._standing: list[tuple[str, str]] = []  # the lines that must be stored, by agent

    def change(self, text: str, agent: str, step: int) -> tuple[str, str]:
        """Gives the old and the new string of a correct edit to the text that the agent read."""
        lines, line = text.splitlines(), self._line(agent, step)
        if self.pattern == "status":
            return next(each for each in lines if each.startswith(f"- {agent} is ")), line
        anchor = f"## Notes of {agent}" if self.pattern == "bullets" else lines[-1]
        return anchor, f"{anchor}\n{line}"

    def record(
        self, agent: str, step: int, *, was_refused: bool, has_landed: bool, before: str
    ) -> None:
        """Counts one edit with its retries. `before` is the text that was stored until then."""
        self._edits += 1
        self._refused += was_refused
        if not has_landed:
            self._given_up += 1
            return
        if self.pattern == "status":
            # The new status would hide the loss of the one that it replaces.
            self._lost += sum(who == agent and line not in before for who, line in self._standing)
            self._standing = [each for each in self._standing if each[0] != agent]
        self._standing.append((agent, self._line(agent, step)))

    def counts(self, final: str, open_conflicts: int) -> Counter[str]:
        """Every edit was correct, so an open conflict is false unless an edit is missing."""
        lost = self._lost + sum(line not in final for _, line in self._standing)
        quiet = 0 if open_conflicts else lost
        return Counter(
            edits=self._edits,
            refused=self._refused,
            false=max(0, open_conflicts - lost - self._given_up),
            quiet=quiet,
            told=lost - quiet + self._given_up,
        )

    def _line(self, agent: str, step: int) -> str:
        verb = "is at step" if self.pattern == "status" else "learned fact"
        return f"- {agent} {verb} {step}."
