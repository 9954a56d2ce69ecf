"""The package as others get it, far from this checkout."""

import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_a_wheel_built_from_a_git_url_runs_a_job(tmp_path):
    def run(*command, cwd=tmp_path):
        done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    for name in run("git", "ls-files", cwd=ROOT).splitlines():
        (tmp_path / "source" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / "source" / name)
    git = "git", "-C", "source", "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for arguments in (["init"], ["add", "."], ["commit", "-m", "test"]):
        run(*git, *arguments)
    pip, offline = (sys.executable, "-m", "pip"), ("--no-index", "--no-deps")
    run(*pip, "wheel", *offline, "--no-build-isolation", f"git+{tmp_path.as_uri()}/source")
    run(sys.executable, "-m", "venv", "--without-pip", "venv")
    run(*pip, "--python", "venv", "install", *offline, *tmp_path.glob("podfold-*.whl"))
    # It borrows the libraries. The hook that leads to this checkout is not read that way.
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "libraries.pth").write_text(sysconfig.get_path("platlib"))
    assert str(packages) in run("venv/bin/python", "-c", "import podfold; print(podfold)")
    for command in ("init job", "run job/job.yaml", "report job/output"):
        run("venv/bin/podfold", *command.split())
    assert "move\t2\n" in run("venv/bin/kubectl-podfold", "cat", "job/output")
