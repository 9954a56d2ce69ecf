"""The manifest argument, with the flags that point it at other data."""

import argparse
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from podfold.errors import ManifestError
from podfold.local import locate
from podfold.spec import JobSpec, load_manifest


class Job(NamedTuple):
    name: str
    spec: JobSpec
    folder: Path  # which relative paths start from, and which holds the job's code files


def add_manifest_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("manifest", type=Path, help="a YAML file with one MapReduceJob")
    parser.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="NAME=URL",
        help="read the input NAME from this URL or path instead",
    )
    parser.add_argument(
        "--file",
        action="append",
        default=[],
        metavar="NAME=URL",
        help="take the side file NAME from this URL or path instead",
    )
    parser.add_argument("--output", metavar="URL", help="write to this folder instead")


def load_job(options: argparse.Namespace) -> Job:
    manifest = load_manifest(options.manifest)
    spec = manifest.spec
    urls = _overrides("--input", options.input, list(spec.inputs))
    spec = replace(
        spec,
        inputs={name: replace(i, url=urls.get(name, i.url)) for name, i in spec.inputs.items()},
        files=spec.files | _overrides("--file", options.file, list(spec.files)),
    )
    if options.output:
        spec = replace(spec, output=replace(spec.output, url=locate(options.output, Path.cwd())))
    name = str(manifest.metadata.get("name", options.manifest.stem))
    return Job(name, spec, options.manifest.absolute().parent)


def _overrides(flag: str, given: list[str], names: list[str]) -> dict[str, str]:
    urls = {}
    for name, equals, url in (each.partition("=") for each in given):
        if name not in names or not url:
            raise ManifestError(
                f"{flag} {name}{equals}{url}: write {flag} NAME=URL, where NAME is one of the "
                f"manifest's ({', '.join(names) or 'it has none'})"
            )
        urls[name] = locate(url, Path.cwd())
    return urls
