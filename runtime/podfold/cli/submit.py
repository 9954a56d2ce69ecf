"""Run a job on the cluster, with its local code, and follow it to its end.

The modules and packages that the job imports from beside the manifest, and the scripts that it
names, go along in a ConfigMap. Data does not: `podfold upload` puts that in the built-in store.

A job of the same name is updated. It runs again if it has changed or had failed; otherwise its
result stands. Ctrl-C stops following, not the job.

examples:
  podfold submit job.yaml
  podfold submit job.yaml --input books=s3://demo/books/ --output s3://demo/counts/
  podfold submit job.yaml --dry-run > for-git.yaml
"""

import argparse
import re
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from podfold.cli import exits, shipping
from podfold.cli.cluster import Absent, Cluster, Json, Taken
from podfold.cli.flags import add_cluster_arguments, add_format_argument
from podfold.cli.jobs import current_status, follow, job_path, summarize
from podfold.cli.manifest import Job, add_manifest_arguments, load_job
from podfold.cli.summary import Summary, print_json
from podfold.cli.terminal import say
from podfold.errors import ManifestError
from podfold.spec import GROUP, KIND, VERSION, JobSpec

AGAIN = "+again-"  # what follows the manifest's own runId when a job is run once more


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_manifest_arguments(parser)
    parser.add_argument(
        "--include",
        action="append",
        default=[],
        type=Path,
        metavar="PATH",
        help="also put this file, or Python package, in the tasks' working directory",
    )
    add_submit_arguments(parser)
    add_format_argument(parser)


def add_submit_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--name", help="call the job this instead")
    parser.add_argument(
        "--dry-run", action="store_true", help="print the resources, and contact no cluster"
    )
    parser.add_argument("--detach", action="store_true", help="do not wait for the job")
    parser.add_argument("--again", action="store_true", help="run it even if it has not changed")
    add_cluster_arguments(parser)


def execute(options: argparse.Namespace) -> int:
    job = load_job(options)
    job = job._replace(name=options.name or job.name)
    files = shipping.local_files(job.spec, job.folder, options.include)
    if options.dry_run:
        print_manifests(job, options, files)
    elif summary := submit_job(job, options, files):
        return summary.exit_code
    return exits.DONE


def print_manifests(job: Job, options: argparse.Namespace, files: Mapping[str, Path]) -> None:
    """The ConfigMap, if there are `files` for the working directory, and then the job."""
    import yaml

    if options.namespace:
        job = job._replace(metadata={**job.metadata, "namespace": options.namespace})
    documents = _resources(job, shipping.contents(files))

    class Dumper(yaml.SafeDumper):
        def represent_text(self, text: str) -> yaml.Node:
            style = "|" if "\n" in text else None
            return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    Dumper.add_representer(str, Dumper.represent_text)
    if options.print_as == "json":
        print_json({"apiVersion": "v1", "kind": "List", "items": documents})
    else:
        yaml.dump_all(documents, sys.stdout, Dumper, sort_keys=False, allow_unicode=True)


def submit_job(job: Job, options: argparse.Namespace, files: Mapping[str, Path]) -> Summary | None:
    """Create or update the job, and unless detached follow it to its end."""
    contents = shipping.contents(files)
    *code, wanted = _resources(job, contents)
    cluster = Cluster(options, job.metadata.get("namespace"))
    if code and job.spec.config_map:
        theirs = cluster.find(cluster.path("configmaps", job.spec.config_map)) or {}
        *code, wanted = _resources(job, shipping.contents_of(theirs) | contents)
    for resource in (*code, wanted):
        resource["metadata"]["namespace"] = cluster.namespace

    for config_map in code:
        # It needs its owner first. But no run is to be ended for code that will be refused.
        with suppress(Taken):
            cluster.create(cluster.path("configmaps"), config_map, dryRun="All")
    applied, news = _apply(cluster, wanted, again=options.again)
    for config_map in code:
        _attach(cluster, config_map, applied)
    shipped = f", with {', '.join(files)}" if files else ""
    say(f"{job.name} in the namespace {cluster.namespace}{shipped}: {news}")

    if not options.detach:
        return follow(cluster, applied, options)
    if options.print_as == "json":
        print_json(summarize(applied).as_json())
    return None


def _resources(job: Job, contents: Mapping[str, bytes]) -> list[Json]:
    _refuse_local_data(job.spec)
    if len(job.name) > 63 or not re.fullmatch(r"[a-z0-9]+((-+|\.)[a-z0-9]+)*", job.name):
        raise ManifestError(
            f"{job.name!r} cannot name a job on a cluster; give `metadata.name` or --name up to "
            "63 small letters, digits and hyphens"
        )
    spec = msgspec.to_builtins(job.spec)
    kept = {key: job.metadata[key] for key in ("labels", "annotations") if job.metadata.get(key)}
    resource = {"apiVersion": f"{GROUP}/{VERSION}", "kind": KIND}
    resources: list[Json] = [resource | {"metadata": {"name": job.name} | kept, "spec": spec}]
    if contents:
        resources.insert(0, shipping.config_map(job.name, contents))
        spec["configMap"] = resources[0]["metadata"]["name"]
    for each in resources if job.metadata.get("namespace") else ():
        each["metadata"]["namespace"] = job.metadata["namespace"]
    return resources


def _refuse_local_data(spec: JobSpec) -> None:
    read = [(f"the input {name}", each.url) for name, each in spec.inputs.items()]
    for what, url in [*read, *((f"the side file {n}", url) for n, url in spec.files.items())]:
        if not re.match("(s3|pvc|node)://", url):
            raise ManifestError(
                f"{what} is {url}, which the cluster cannot read; copy it there with `podfold "
                "upload PATH s3://demo/FOLDER/`, and give the job that URL"
            )
    if not re.match("(s3|pvc)://", spec.output.url):
        raise ManifestError(
            f"the output is {spec.output.url}, which the cluster cannot write; give the job a URL "
            "such as s3://demo/FOLDER/"
        )


def _apply(cluster: Cluster, wanted: Json, *, again: bool) -> tuple[Json, str]:
    """The job as it now is, and a word on what happened to it."""
    path = job_path(cluster, wanted["metadata"]["name"])
    old = cluster.find(path)
    if old is None:
        try:
            return cluster.create(job_path(cluster), wanted), "created"
        except Absent as error:
            raise exits.Unreachable(
                f"{error}; check that the namespace {cluster.namespace} exists, and that "
                "podfold's chart is installed"
            ) from None
    again = again or current_status(old).phase == "Failed"
    spec = with_run_id(wanted["spec"], old["spec"], str(time.time_ns()) if again else None)
    changes = {
        f"/metadata/{key}": old["metadata"].get(key, {}) | wanted["metadata"][key]
        for key in ("labels", "annotations")
        if key in wanted["metadata"]
    }
    new = cluster.patch(path, changes | {"/spec": spec})
    if new["metadata"]["generation"] == old["metadata"]["generation"]:
        return new, "unchanged, so no new run starts without --again"
    return new, "started again" if again else "updated"


def with_run_id(spec: Json, old_spec: Json, stamp: str | None) -> Json:
    """A stamp starts a run. Later submits keep it, since taking it away would start another."""
    prefix = spec.get("runId", "") + AGAIN
    if stamp:
        return spec | {"runId": prefix + stamp}
    old = old_spec.get("runId", "")
    return spec | {"runId": old} if old.startswith(prefix) else spec


def _attach(cluster: Cluster, config_map: Json, job: Json) -> None:
    """Create the code as the job's own, so that it goes when the job does."""
    owner = {key: job[key] for key in ("apiVersion", "kind")}
    owner |= {key: job["metadata"][key] for key in ("name", "uid")}
    metadata = config_map["metadata"] | {"ownerReferences": [owner]}
    try:  # It may be left from a deleted job of the same name.
        path = cluster.path("configmaps", metadata["name"])
        cluster.patch(path, {"/metadata/ownerReferences": [owner]})
    except Absent:
        cluster.create(cluster.path("configmaps"), config_map | {"metadata": metadata})
