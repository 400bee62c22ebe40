"""Serves the two Python clients, with a line of JSON for each request and each answer.

It runs in the clients' own environment, so it imports nothing of kbfs, and loads them by name.
"""

import importlib
import json
import sys
from pathlib import Path


def memory(file: Path, change: list[str] | None) -> str:
    """The tool keeps its files in a folder named `memories`, and shows their lines numbered."""
    module = importlib.import_module("anthropic.tools.memory")
    tool = module.BetaLocalFilesystemMemoryTool(str(file.parents[1]))
    path = f"/memories/{file.name}"
    if change:
        old, new = change
        tool.call({"command": "str_replace", "path": path, "old_str": old, "new_str": new})
        return ""
    shown = tool.call({"command": "view", "path": path})
    return "\n".join(line.partition("\t")[2] for line in shown.split("\n")[1:])


def deepagents(file: Path, change: list[str] | None) -> str:
    module = importlib.import_module("deepagents.backends.filesystem")
    backend, path = module.FilesystemBackend(file.parent), f"/{file.name}"
    result = backend.edit(path, *change) if change else backend.read(path)
    if result.error:
        raise OSError(result.error)
    return "" if change else str(result.file_data["content"])


def main() -> None:
    serve = {"memory": memory, "deepagents": deepagents}[sys.argv[1]]
    for line in sys.stdin:
        request = json.loads(line)
        try:
            answer = {"text": serve(Path(request["file"]), request["change"])}
        except Exception as error:  # an agent's loop shows the model whatever its tool raises
            answer = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
