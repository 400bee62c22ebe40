import pytest


@pytest.fixture
def repo(tmp_path):
    root = tmp_path / "tidewater"
    for path in ("src/parser.py", "src/invoice.py", "src/rate_limiter.py", "tests/index.ts"):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).touch()
    return root
