"""Says what to install when a command's libraries were left out, as they are in a light image."""

import importlib.util

from kbfs.model.errors import KbfsError

# For each such command: the modules that only it needs, and the package that has each.
_NEEDED = {
    "distill": {name: name for name in ("lemminflect", "phonenumbers", "simplemma", "wordfreq")},
    "mcp": {"mcp": "mcp"},
    "serve": {
        "cryptography": "cryptography",
        "docx": "python-docx",
        "fastapi": "fastapi",
        "hypercorn": "hypercorn",
        "jinja2": "jinja2",
        "jwt": "pyjwt[crypto]",
        "mcp": "mcp",
        "mdit_py_plugins": "mdit-py-plugins",
        "pptx": "python-pptx",
        "prometheus_client": "prometheus-client",
        "pygments": "pygments",
        "pypdfium2": "pypdfium2",
        "python_calamine": "python-calamine",
        "python_multipart": "python-multipart",
        "standardwebhooks": "standardwebhooks",
        "starlette": "starlette",
    },
}


def require(command: str) -> None:
    """Call it first: some libraries load only halfway through the work."""
    needed = _NEEDED[command]
    if missing := [needed[module] for module in needed if not importlib.util.find_spec(module)]:
        raise KbfsError(
            f"`kbfs {command}` needs libraries that are not installed; run "
            f"`pip install {' '.join(missing)}`, or `pip install .` in kbfs's checkout."
        )
