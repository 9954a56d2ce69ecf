"""The manual's examples run, its links lead somewhere, and its references leave nothing out."""

import ast
import doctest
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import podfold
from manual import PAGES, ROOT, blocks
from podfold import agg, testing
from podfold.cli import COMMANDS


def pages_with(language):
    found = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", found, ids=lambda page: str(page.relative_to(ROOT)))


@pages_with("pycon")
def test_python_examples_print_what_is_shown(page):
    failed, tried = doctest.testfile(str(page), module_relative=False, optionflags=doctest.ELLIPSIS)
    assert (failed, tried > 0) == (0, True)


@pages_with("console")
@pytest.mark.slow
def test_commands_print_what_is_shown(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(ROOT / "LICENSE", tmp_path)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    for example in re.split(r"(?m)^\$ ", "".join(blocks(page, "console")))[1:]:
        command, shown = re.split(r"(?<!\\)\n", example, maxsplit=1)
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=tmp_path,
            env=os.environ | {"PATH": path, "LC_ALL": "C.UTF-8"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == ("FAULT" in shown), done.stderr
        assert doctest.OutputChecker().check_output(shown, done.stdout, doctest.ELLIPSIS), (
            done.stdout
        )


def test_links_lead_to_files_and_headings():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}

    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in anchors(target), (page.name, anchor)


def test_the_guide_opens_with_the_word_count_example():
    shown = blocks(ROOT / "docs/guide.md", "yaml")[0]
    assert shown == (ROOT / "examples/wordcount/job.yaml").read_text()


def test_the_readme_shows_the_examples_own_code():
    corpus, report = blocks(ROOT / "README.md", "python")
    assert corpus in (ROOT / "examples/corpus/corpus.py").read_text()
    schedule = yaml.safe_load((ROOT / "examples/pipeline/cron.yaml").read_text())
    code = schedule["spec"]["jobTemplate"]["spec"]["code"]
    assert ast.unparse(ast.parse(report)) in ast.unparse(ast.parse(code))


def test_every_field_of_the_manifest_is_in_its_reference():
    def fields(schema, path):
        if "properties" in schema and path[-1:] != ["resources"]:
            for name, each in schema["properties"].items():
                yield from fields(each, [*path, name])
        elif path == ["inputs"]:
            yield from fields(schema["additionalProperties"], [*path, "NAME"])
        else:
            yield ".".join(path)

    (version,) = yaml.safe_load((ROOT / "crds/mapreducejobs.yaml").read_text())["spec"]["versions"]
    job = version["schema"]["openAPIV3Schema"]["properties"]
    page = (ROOT / "docs/manifest.md").read_text()
    names = [*fields(job["spec"], []), *job["status"]["properties"]]
    assert [name for name in names if f"`{name}`" not in page] == []


def test_every_public_name_and_command_is_in_its_reference():
    methods = [name for name in vars(podfold.Dataset) if not name.startswith("_")]
    names = [*podfold.__all__, *agg.__all__, *testing.__all__, *methods]
    page = (ROOT / "docs/python.md").read_text()
    assert [name for name in names if not re.search(rf"[`.]{name}[`(]", page)] == []
    page = (ROOT / "docs/cli.md").read_text()
    assert [name for name in COMMANDS if f"| `podfold {name} " not in page] == []
