import pytest


@pytest.fixture(autouse=True)
def pip_without_an_index(tmp_path, monkeypatch):
    """`requirements` finds wheels in the test's folder, and installs them below it."""
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
