"""`podfold run`, killed and interrupted."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from jobs import PODFOLD, write_files, write_manifest
from probe_job import FILES, Site, until

pytestmark = pytest.mark.slow

HELD_IN_A_REDUCER = "def reducing(key): wait_for('go')\n"


@pytest.fixture
def site(folder_url, tmp_path):
    return Site(folder_url, tmp_path)


@pytest.fixture
def start(site, tmp_path):
    """Starts `podfold run` in a session and a temporary folder of its own."""
    started = []
    (tmp_path / "tmp").mkdir()

    def start(hooks="", **spec):
        manifest = write_manifest(tmp_path / "job", **site.spec(HELD_IN_A_REDUCER + hooks, **spec))
        process = subprocess.Popen(
            [*PODFOLD, "run", manifest],
            env=os.environ | {"TMPDIR": str(tmp_path / "tmp"), "PYTHONPATH": str(tmp_path / "far")},
            start_new_session=True,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        started.append(process)
        return process

    yield start
    for process in started:
        with process:
            process.kill()


def survivors(process):
    """The live processes in its session."""
    found = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            state, _, _, session = path.read_text().rpartition(") ")[2].split()[:4]
        except OSError:
            continue
        if int(session) == process.pid and state != "Z":
            found.append(path)
    return found


def kill_after_the_maps(site, process):
    until(lambda: site.count("awaiting-go") and site.journaled("bundle"))
    process.kill()
    process.wait()
    until(lambda: not survivors(process))
    site.allow("go")


@pytest.mark.parametrize(("mode", "maps"), [("ObjectStore", 1), ("Sidecar", 2)])
def test_a_killed_run_goes_on_from_what_is_in_the_store(site, start, tmp_path, mode, maps):
    kill_after_the_maps(site, start(mode=mode))
    write_files(tmp_path, {"job/appeared.txt": ""})
    assert "resuming run" in start(mode=mode).communicate()[1]
    site.assert_exact()
    assert site.maps() == dict.fromkeys(FILES, maps)
    assert os.listdir(tmp_path / "tmp") == []


def test_a_killed_run_is_not_resumed_by_other_code(site, start):
    kill_after_the_maps(site, start())
    assert start(tag="other").wait() == 0
    site.assert_exact("other")
    assert site.maps() == dict.fromkeys(FILES, 2)


on_files = pytest.mark.parametrize("folder_url", ["files"], indirect=True)


@on_files
def test_a_killed_run_starts_over_under_another_key(site, start, monkeypatch):
    kill_after_the_maps(site, start())
    monkeypatch.setenv("PODFOLD_KEY", "another")
    assert "starting over: podfold's version or its key changed" in start().communicate()[1]
    site.assert_exact()
    assert site.maps() == dict.fromkeys(FILES, 2)


@on_files
@pytest.mark.parametrize("edited", ["job/lib/helper.py", "job/lib/words.txt", "far/lazy.py"])
def test_a_killed_run_starts_over_after_an_edit_and_names_it(site, start, tmp_path, edited):
    hooks = "import lib.helper\ndef mapping(line): import lazy\n"
    write_files(tmp_path, dict.fromkeys(["job/lib/helper.py", "far/lazy.py", edited], ""))
    kill_after_the_maps(site, start(hooks))
    write_files(tmp_path, {edited: "edited = True"})
    said = start(hooks).communicate()[1]
    assert "starting over: the file " in said
    assert f"{edited.removeprefix('job/')} changed since" in said
    site.assert_exact()
    assert site.maps() == dict.fromkeys(FILES, 2)


@on_files
def test_an_input_that_was_rewritten_with_its_size_and_time_is_read_again(site, start):
    kill_after_the_maps(site, start())
    path = Path(site.url, "in/a")
    before = path.stat()
    path.write_text("".join(reversed(path.read_text().splitlines(True))))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "starting over: the input lines changed" in start().communicate()[1]
    assert site.maps() == dict.fromkeys(FILES, 2)


@on_files
def test_a_command_that_was_stopped_past_the_jobs_end_still_succeeds(site, start):
    process = start()
    until(lambda: site.count("awaiting-go"))
    process.send_signal(signal.SIGSTOP)
    site.allow("go")
    until(lambda: len(survivors(process)) == 1)
    process.send_signal(signal.SIGCONT)
    assert process.wait() == 0
    site.assert_exact()


@on_files
def test_a_job_that_is_stuck_in_c_as_it_loads_can_be_interrupted(site, start):
    process = start("note('loading'); sum(range(10**13))")
    until(lambda: site.count("loading") >= 2)
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait() == 130
    assert survivors(process) == []
    assert site.files() == {}


def test_a_second_run_is_refused_while_the_first_lives(site, start):
    first = start()
    until(lambda: site.count("awaiting-go"))
    assert "is writing to" in start().communicate()[1]
    site.allow("go")
    assert first.wait() == 0
    site.assert_exact()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_nothing(site, start, tmp_path, number):
    process = start()
    until(lambda: site.count("awaiting-go"))
    os.killpg(process.pid, number)  # as a terminal does
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert survivors(process) == []
    assert site.files() == {}
    assert site.litter() == []
    assert os.listdir(tmp_path / "tmp") == []


def test_a_worker_that_is_ended_while_it_forks_ends_quietly(tmp_path):
    script = """
import os, signal, sys
from podfold.protocol.run import Pod, Run
from podfold.spec import Input, JobSpec, Output
from podfold.worker import work

folder = sys.argv[1]
spec = JobSpec(code="", inputs={"lines": Input(folder)}, output=Output(f"{folder}/out"))
pod = Pod(token="t", name="p", node="n", ip="127.0.0.1", work_folder=folder, slots=1)
os.register_at_fork(after_in_parent=lambda: signal.raise_signal(signal.SIGTERM))
work(Run("r", "test", spec, local_folder=folder), pod)
"""
    ended = subprocess.run([sys.executable, "-c", script, tmp_path], capture_output=True)
    assert (ended.returncode, ended.stderr) == (128 + signal.SIGTERM, b"")
