"""What tools/release builds, and the package as others get it, far from this checkout."""

import os
import shlex
import shutil
import subprocess
import sys
import tarfile
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from manual import PAGES, ROOT
from podfold.extras import missing_extra
from seaweed import program

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
VERSION = PROJECT["version"]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def tracked(*folders):
    return run("git", "ls-files", *folders, cwd=ROOT).splitlines()


@pytest.mark.slow
def test_the_source_archive_and_the_chart_hold_all_their_files(tmp_path):
    settings = {"DIST": str(tmp_path), "TAG": f"v{VERSION}", "IMAGE": "registry.example/a/b"}
    run(ROOT / "tools/release", "--no-wheel", env=os.environ | settings)
    with tarfile.open(tmp_path / f"podfold-{VERSION}.tar.gz") as archive:
        names = {name.partition("/")[2] for name in archive.getnames()}
    assert {"LICENSE", *tracked("runtime", "operator")} - names == set()
    helm = program("helm")
    packaged = run(helm, "template", tmp_path / f"podfold-{VERSION}.tgz", "-n", "podfold")
    assert f'image: "registry.example/a/b:{VERSION}"' in packaged
    assert packaged.count("\nkind: CustomResourceDefinition") == len(tracked("crds/*.yaml"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "settings", "message"),
    [
        ("version: ", {}, f"the version in helm/podfold/Chart.yaml is '9{VERSION}'"),
        ('appVersion: "', {}, f"is 'podfold:9{VERSION}'"),
        (None, {"TAG": "v9.9.9"}, "the git tag is 'v9.9.9'"),
        (None, {"IMAGE": "podfold:latest"}, "without a tag"),
    ],
)
def test_parts_that_disagree_are_not_released(tmp_path, line, settings, message):
    for name in tracked("pyproject.toml", "tools", "helm", "crds"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    if line:
        chart = tmp_path / "helm/podfold/Chart.yaml"
        chart.write_text(chart.read_text().replace(f"\n{line}", f"\n{line}9"))
    run("git", "init", cwd=tmp_path)
    run("git", "add", ".", cwd=tmp_path)
    (tmp_path / ".venv").symlink_to(ROOT / ".venv")
    command = [tmp_path / "tools/release", "--no-wheel"]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert (done.returncode, (tmp_path / "dist").exists()) == (1, False)
    assert message in done.stderr


def test_the_manual_tags_the_image_as_the_chart_expects():
    tags = [rest for page in PAGES for rest in page.read_text().split("$REGISTRY/podfold:")[1:]]
    assert {rest.partition('"')[0] for rest in tags} == {VERSION}


@pytest.mark.parametrize("extra", ["avro", "azure", "delta", "gcs", "iceberg", "mrjob"])
def test_a_missing_extra_is_installed_by_the_names_and_versions_of_its_libraries(extra):
    command = missing_extra("this", extra).split("`")[-2]
    pip, install, *named = shlex.split(command)
    declared = [each.partition(";")[0] for each in PROJECT["optional-dependencies"][extra]]
    assert (pip, install) == ("pip", "install")
    assert list(map(Requirement, named)) == list(map(Requirement, declared))


@pytest.mark.soak
@pytest.mark.parametrize("name", ["this", "python3.13"])
def test_the_wheel_runs_jobs_without_a_compiler(tmp_path, name):
    python = sys.executable if name == "this" else program(name)
    run(ROOT / "tools/release", python, env=os.environ | {"DIST": str(tmp_path)})
    (wheel,) = tmp_path.glob(f"podfold-{VERSION}-*manylinux*.whl")
    run(python, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    for needed in ("bash", "grep", "mktemp", "rm"):
        (programs / needed).symlink_to(shutil.which(needed))
    bare = {"cwd": tmp_path, "env": os.environ | {"PATH": str(programs), "PYTHONPATH": ""}}
    run("pip", "install", f"{wheel}[mrjob]", **bare)
    found = run("python", "-c", "import podfold; print(podfold.__file__)", **bare)
    assert Path(found).is_relative_to(tmp_path)
    assert VERSION in run("podfold", "--version", **bare)
    run(ROOT / "tools/try-installed", **bare)
    shutil.copy(ROOT / "examples/mrjob/frequencies.py", tmp_path)
    (tmp_path / "in.txt").write_text("to be or not to be\n")
    # Two words occur once, and two occur twice.
    assert run("podfold", "mrjob", "frequencies.py", "in.txt", **bare) == "1\t2\n2\t2\n"
