"""The recipes' manifests and Python run as they are printed. `test_manual` runs commands."""

import datetime
import hmac
import re

import duckdb
import pandas
import pytest

import podfold
from manual import ROOT, blocks

pytestmark = pytest.mark.slow

PAGE = ROOT / "docs/recipes.md"


@pytest.fixture(autouse=True)
def recipes(tmp_path, monkeypatch):
    """Each block as the file that its first line names, in the current folder."""
    monkeypatch.chdir(tmp_path)
    for block in blocks(PAGE, "(?:yaml|python)"):
        (tmp_path / block.split()[1]).write_text(block)


def test_the_secret_reaches_the_code(tmp_path, monkeypatch):
    monkeypatch.setenv("SALT", "pepper")
    (tmp_path / "names").write_text("ada\n")
    result = podfold.run("secret.yaml", inputs={"names": "names"}, output="out")
    assert list(result.records()) == [hmac.digest(b"pepper", b"ada", "sha256").hex()]


def test_the_model_is_tested_and_other_tools_read_its_output(tmp_path):
    module = {}
    exec((tmp_path / "test_score.py").read_text(), module)
    module["test_score"](tmp_path)
    lines = dict(re.findall(r"(?m)^\| (\w+) \| `(.*)` \|$", PAGE.read_text()))
    rows = eval(lines["DuckDB"], {"duckdb": duckdb}).fetchall()
    assert rows == [("very good", 2, datetime.date(2026, 3, 1))]
    frame = eval(lines["pandas"], {"pandas": pandas})
    assert frame.to_dict("records") == [{"review": "very good", "score": 2, "day": "2026-03-01"}]
