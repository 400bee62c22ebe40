"""What a retention lets gc erase."""

from kbfs.model.catalog import Prunable
from kbfs.model.quantities import retention_as_typed
from kbfs.model.wording import count


def what_it_erases(seconds: int, found: Prunable) -> str:
    """The warning for a retention that is shorter than it was."""
    nouns = ("old version", "deleted document", "closed conflict")
    lost = [count(number, noun) for number, noun in zip(found, nouns, strict=True) if number]
    age = f" that is older than {retention_as_typed(seconds)}" if seconds else ", however new"
    rule = f"`kbfs gc` will erase all history and trash{age}, for good."
    if not lost:
        return f"{rule} There is none yet."
    listed = " and ".join(filter(None, (", ".join(lost[:-1]), lost[-1])))
    return f"{rule} At present that is {listed}."
