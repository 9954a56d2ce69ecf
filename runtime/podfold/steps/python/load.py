"""From `code` or `module` to steps, by calling job() with the manifest's inputs and parameters."""

import importlib
import inspect
import linecache
import sys
import types
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from pathlib import Path

from podfold.attempt.failures import explain, is_bad_code
from podfold.code.environment import INLINE_MODULE
from podfold.dataset import Dataset
from podfold.dataset.cutting import cut_into_steps
from podfold.dataset.fusion import fuse
from podfold.dataset.graph import Aggregate, Join, Node, Reduce, Step
from podfold.dataset.verbs import Filter, Rows
from podfold.errors import JobError, ManifestError, UserCodeError, excerpt
from podfold.privacy import harmless
from podfold.protocol.shapes import tables_of_steps
from podfold.spec import JobSpec, Output
from podfold.spec.outputs import TABLE_NAME, TABLE_NAME_RULE
from podfold.steps.python.step import PythonStep

INLINE_FILE = "spec.code"


def load_steps(spec: JobSpec, files: Mapping[str, Path]) -> tuple[list[PythonStep], dict[str, str]]:
    """The steps, and those of the spec's `params` that job() was given."""
    field = "`code`" if spec.module is None else f"the module {spec.module}"
    try:
        module = _inline(spec.code or "") if spec.module is None else _import(spec.module)
        job = getattr(module, "job", None)
        if not callable(job):
            # The path shows when the name belongs to one of Python's own modules.
            path = f" ({file})" if (file := getattr(module, "__file__", None)) else ""
            raise ManifestError(
                f"{field}{path} has no function job(); add `def job({', '.join(spec.inputs)}):`, "
                "which returns the output"
            )
        params = _params_for(job, spec)
        # Sorted as Kubernetes sorts them, for a job() that takes them with **.
        keywords = dict(sorted({**params, **files}.items()))
        whole_files = [name for name, each in spec.inputs.items() if each.format == "file"]
        steps = steps_of(job, sorted(spec.inputs), keywords, whole_files)
        _check_tables(steps, spec.output)
        _check_pools(steps, spec.pools)
        for index, table in tables_of_steps([step.shape for step in steps]).items():
            columns = spec.output.of_table(table).partition_by
            steps[index] = PythonStep(_following_folders(steps[index].step, columns))
        # An incremental job reuses each step's work apart, so each must read its own input.
        if steps[-1].shape.table and not spec.incremental.enabled:
            steps = list(map(PythonStep, fuse([step.step for step in steps])))
        return steps, params
    except JobError:
        raise
    except SyntaxError as error:
        raise ManifestError(f"{field} does not compile: {explain(error)}") from None
    except (Exception, SystemExit) as error:
        # The code may have read a side file, and any other error could quote that.
        text = harmless(explain(error)) if is_bad_code(error) else explain(error)
        raise UserCodeError(text.after(f"{field} fails as it loads: ")) from None


def _following_folders(step: Step, columns: list[str]) -> Step:
    """The step with the parts of its key that `.rows` names as these columns, if it has them all.

    They only decide which reducers get a key, so a later map that changes them costs only files.
    """
    rows = next((each for each in step.after if not isinstance(each, Filter)), None)
    is_hashed = isinstance(step.shuffle, Aggregate | Join) or (
        isinstance(step.shuffle, Reduce) and step.shuffle.partition_by is None
    )
    if is_hashed and isinstance(rows, Rows) and set(columns) <= set(rows.names):
        return replace(step, folder_parts=tuple(map(rows.names.index, columns)))
    return step


def _params_for(job: Callable[..., object], spec: JobSpec) -> dict[str, str]:
    """A parameter that fills in a URL goes to job() only if job() takes it."""
    parameters = inspect.signature(job).parameters.values()
    if any(p.kind is p.VAR_KEYWORD for p in parameters):
        return spec.params
    unwanted = set(spec.optional_params) - {p.name for p in parameters if p.name not in spec.inputs}
    return {name: value for name, value in spec.params.items() if name not in unwanted}


def steps_of(
    job: Callable[..., object],
    inputs: list[str],
    keywords: Mapping[str, object],
    whole_files: Collection[str] = (),
) -> list[PythonStep]:
    parameters = inspect.signature(job).parameters.values()
    _check_parameters(list(parameters), inputs, list(keywords))
    datasets = {name: Dataset(Node(name)) for name in inputs}
    ordered = [datasets.pop(p.name, p.default) for p in parameters if p.kind is p.POSITIONAL_ONLY]
    output = job(*ordered, **datasets, **keywords)
    return list(map(PythonStep, cut_into_steps(_nodes_of(output, inputs[0]), whole_files)))


def _nodes_of(output: object, an_input: str) -> Node | dict[str, Node]:
    if isinstance(output, Dataset):
        return output._node
    if not (output and isinstance(output, dict)):
        raise ManifestError(
            f"job() returned {excerpt(output)}; return the dataset that is to be the output, such "
            f"as {an_input}.map(...), or a dict of several by their names"
        )
    for name, dataset in output.items():
        if not (isinstance(name, str) and TABLE_NAME.fullmatch(name)):
            raise ManifestError(f"job() names a table {excerpt(name)}; {TABLE_NAME_RULE}")
        if not isinstance(dataset, Dataset):
            raise ManifestError(
                f"job() returned {excerpt(dataset)} as the table {name}; give it a dataset, such "
                f"as {an_input}.map(...)"
            )
    if len(set(map(str.lower, output))) < len(output):
        raise ManifestError(
            f"two of job()'s tables ({', '.join(output)}) differ only in case, which some file "
            "systems ignore; rename one"
        )
    return {name: dataset._node for name, dataset in output.items()}


def _check_tables(steps: list[PythonStep], output: Output) -> None:
    names = [step.shape.table for step in steps if step.shape.table]
    if unknown := sorted(output.tables.keys() - names):
        returned = f"the tables {', '.join(names)}" if names else "a single dataset"
        raise ManifestError(
            f"`output.tables` has {unknown[0]}, but job() returns {returned}; return a dict with "
            "that name, or remove the entry"
        )


def _check_pools(steps: list[PythonStep], pools: Collection[str]) -> None:
    for shape in (step.shape for step in steps):
        if (pool := shape.map_pool or shape.reduce_pool) and pool not in pools:
            has = f"has only {', '.join(pools)}" if pools else "is empty"
            raise ManifestError(
                f"job() names the pool {excerpt(pool)}, but the manifest's `pools` {has}; add it "
                "there with the resources that its pods need, or correct the name"
            )


def _check_parameters(
    parameters: list[inspect.Parameter], inputs: list[str], keywords: list[str]
) -> None:
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    positional = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    keyword_only = [p for p in parameters if p.kind is p.KEYWORD_ONLY]
    for taken, given, field, style in (
        (positional, inputs, "`inputs`", "positional parameters"),
        (keyword_only, keywords, "`params` and `files`", "keyword-only parameters, after a `*`,"),
    ):
        names = [p.name for p in taken]
        missing = any(p.default is p.empty and p.name not in given for p in taken)
        unknown = [] if takes_any else [name for name in given if name not in names]
        if missing or unknown:
            remedy = f"correct or remove {unknown[0]!r}" if not missing else "make them the same"
            raise ManifestError(
                f"the {style} of job() are ({', '.join(names)}), but the names in {field} are "
                f"({', '.join(given)}); {remedy}"
            )


def _inline(code: str) -> types.ModuleType:
    # Tracebacks look their lines up here.
    linecache.cache[INLINE_FILE] = (len(code), None, code.splitlines(True), INLINE_FILE)
    module = sys.modules[INLINE_MODULE] = types.ModuleType(INLINE_MODULE)
    exec(compile(code, INLINE_FILE, "exec", dont_inherit=True), vars(module))
    return module


def _import(name: str) -> types.ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise ManifestError(
            f"there is no module {name}; `module` is a name without .py, found in the image, in "
            "`configMap`, or for a local run beside the manifest"
        ) from None
