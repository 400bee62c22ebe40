"""The HTTP API. Each route is a thin layer over one operation of the Python API.

A request first passes `gate.py`, which finds its caller, holds it to their limits, reads its body
and answers a repeat. `app.py` then has FastAPI route it, with a store that has only the caller's
rights. The routes' types are also the source of the OpenAPI description.
"""

PREFIX = "/api/v1"
