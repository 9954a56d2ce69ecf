"""Running jobs as a user does, through the command line."""

import json
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import yaml

PODFOLD = [sys.executable, "-m", "podfold"]
TINY_BUFFER = {"sortBuffer": "64Ki", "mergeFactor": 3}


@dataclass
class Finished:
    process: subprocess.CompletedProcess
    output: Path

    @property
    def error(self):
        assert self.process.returncode == 1, self.process.stdout + self.process.stderr
        assert not (self.output / "_SUCCESS").exists()
        return self.process.stderr

    @property
    def success(self):
        assert self.process.returncode == 0, self.process.stderr
        return json.loads((self.output / "_SUCCESS").read_text())

    @property
    def counters(self):
        return self.success["counters"]

    @property
    def parts(self):
        """The lines of each text part."""
        return [
            (self.output / name).read_text(errors="surrogateescape").split("\n")[:-1]
            for name in self.success["files"]
        ]

    @property
    def lines(self):
        return [line for part in self.parts for line in part]


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def write_manifest(folder, code=None, **spec):
    """Unless `spec` says otherwise, the input `lines` is in/ and the output is out/."""
    spec = {"inputs": {"lines": {"url": "in"}}, "output": {"url": "out"}} | spec
    if code is not None:
        spec["code"] = textwrap.dedent(code)
    manifest = {"apiVersion": "mapreduce.podfold/v1alpha1", "kind": "MapReduceJob"}
    manifest |= {"metadata": {"name": "test"}, "spec": spec}
    write_files(folder, {"job.yaml": yaml.safe_dump(manifest, sort_keys=False)})
    return folder / "job.yaml"


def podfold(*arguments, **options):
    command = [*PODFOLD, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=240, **options)


def run_job(folder, code=None, text=None, **spec):
    """`text` is the input: one file's content, or a dict of files by name."""
    if text is not None:
        write_files(folder / "in", text if isinstance(text, dict) else {"input.txt": text})
    process = podfold("run", write_manifest(folder, code, **spec))
    return Finished(process, folder / spec.get("output", {}).get("url", "out"))
