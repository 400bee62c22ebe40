"""The `kbfs` command. Most of a command's time goes into imports, so each comes when it is due."""

import gc
import io
import os
import sys


def main() -> None:
    gc.set_threshold(50_000, 20, 100)  # imports and listings make many objects, and little garbage
    # Python has None for a stream that the caller has closed.
    sys.stdout = sys.stdout or open(os.devnull, "w")  # noqa: SIM115
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # An ASCII locale means that none was set, and the terminal most likely reads UTF-8.
            encoding = "utf-8" if stream.encoding == "ascii" else None
            stream.reconfigure(encoding=encoding, errors="backslashreplace")
    arguments = sys.argv[1:]
    if arguments[:1] in (["mount"], ["run"]):
        from kbfs.frontends.daemon import spawning

        with spawning.ahead():
            code = _exit_code(arguments)
    else:
        code = _exit_code(arguments)
    gc.freeze()  # spares the collections at exit
    sys.exit(code)


def _exit_code(arguments: list[str]) -> int | None:
    """Runs the command, and tells of its failure."""
    from kbfs.cli import output
    from kbfs.model.errors import KbfsError

    try:
        code = _run(arguments)
        sys.stdout.flush()
    except KbfsError as error:
        output.note(f"kbfs: {error.for_shell}")
        return error.exit_code
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the flush at exit fails again
        return 1
    except OSError as error:
        about = f" for {os.fsdecode(error.filename)}" if error.filename else ""
        output.note(
            f'kbfs: The system reported "{error.strerror}"{about}; mend that and try again.'
        )
        return 1
    return code


def _run(arguments: list[str]) -> int | None:
    """Importing click takes longer than all the rest of a command that every turn pays for. In
    their usual forms those have nothing to parse, so they go straight to what click would call."""
    from pathlib import Path

    match arguments:
        case ["hook"]:
            from kbfs.cli import hooking

            hooking.answer()
            return 0
        case ["status" | "unmount" as name, folder] if folder[:1] != "-":
            from kbfs.cli import turns

            return (turns.status if name == "status" else turns.unmount)(Path(folder))
        case ["status", folder, "--new"] | ["status", "--new", folder] if folder[:1] != "-":
            from kbfs.cli import turns

            return turns.status(Path(folder), new=True)
    from kbfs.cli import parsing

    return parsing.run()
