"""The CustomResourceDefinitions, generated from the types of `spec` and `status`.

`python -m podfold.spec.crd`, in the repository's root, rewrites both copies of each.

The spec's defaults appear only in descriptions. Were they in the schema, the API server would
write them into every job, and no later version could improve one.
"""

import inspect
import json
from pathlib import Path
from typing import Any, NamedTuple

import msgspec.inspect as types
import yaml

from podfold.spec import catalogs, urls
from podfold.spec.base import QUANTITY_PATTERN
from podfold.spec.cron.resource import CronSpec, CronStatus
from podfold.spec.cron.template import MAX_NAME
from podfold.spec.inputs import Input
from podfold.spec.job import JobSpec, Shuffle
from podfold.spec.manifest import CRON_KIND, GROUP, KIND, PLURALS, VERSION
from podfold.spec.outputs import Output
from podfold.spec.status import JobStatus
from podfold.spec.storage import Storage

Schema = dict[str, Any]

# The kind that each file defines.
COPIES = {
    f"{folder}/{plural}.yaml": kind
    for kind, plural in PLURALS.items()
    for folder in ("crds", "helm/podfold/files")
}


def _size_rule(field: str, least: str, most: str) -> tuple[str, str]:
    size = f"quantity(string(self.{field}))"
    return (
        f"!has(self.{field}) || !({size}.isLessThan(quantity('{least}'))"
        f" || {size}.isGreaterThan(quantity('{most}')))",
        f"set {field} between {least} and {most}",
    )


def _url_pattern(use: urls.Use) -> str:
    """It checks only that a bucket or a claim is named. The operator checks the name itself."""
    schemes = urls.cluster_schemes(use)
    names = [scheme.name for scheme in schemes if scheme is not urls.NODE]
    pattern = f"({'|'.join([*names, *urls.HADOOPS_S3])})://[^/]"
    if urls.NODE in schemes:
        pattern = f"({pattern}|{urls.NODE.prefix}{urls.NODE.pattern})"
    return f"^{pattern}"


def _url_rule(use: urls.Use) -> tuple[str, str]:
    return (
        f"self.url.matches('{_url_pattern(use)}') || self.url.startsWith('$(params.')"
        f" || self.url.startsWith('{catalogs.PREFIX}')",
        f"on a cluster, url is {urls.cluster_forms(use)}; "
        "a plain path works only with `podfold run`; for abfss:// or wasbs://CONTAINER@ACCOUNT, "
        "write az://CONTAINER/path and set storage.account",
    )


def _has_its_params(url: str) -> str:
    """Whether `params` has the names in a URL's first placeholders. The operator checks the rest.

    The API server refuses a rule unless it can bound its cost. It knows the URL's greatest length,
    but not that of a match, so each name is cut from the URL itself.
    """
    start = f"{url}.indexOf(found[i])"
    name = f"{url}.substring({start} + 9, {start} + size(found[i]) - 1)"
    known = f"i >= size(found) || has(self.params) && {name} in self.params"
    return f"[{url}.findAll('[$][(]params[.][^)]*[)]')].all(found, [0, 1, 2, 3].all(i, {known}))"


_UNKNOWN_PARAM = "has a $(params.NAME) whose name is not in params"
_IN_OBJECT_STORE = " || ".join(
    f"self.url.startsWith('{name}://')"
    for name in (*(each.name for each in urls.SCHEMES if each.is_object_store), *urls.HADOOPS_S3)
)
_NO_PARENT = (
    f"{_IN_OBJECT_STORE} || !(self.url.contains('/../') || self.url.endsWith('/..'))",
    "write url without '..'",
)

# CEL rules and their messages. The operator checks all of this again, and more.
_RULES: dict[type, list[tuple[str, str]]] = {
    JobSpec: [
        (
            "[has(self.code), has(self.module), has(self.streaming)].exists_one(way, way)",
            "set exactly one of code, module and streaming",
        ),
        (
            f"self.inputs.all(name, {_has_its_params('self.inputs[name].url')})",
            f"an input's url {_UNKNOWN_PARAM}",
        ),
        (_has_its_params("self.output.url"), f"output.url {_UNKNOWN_PARAM}"),
    ],
    Input: [
        _url_rule("input"),
        _NO_PARENT,
        (
            f"!has(self.nodeSelector) || self.url.startsWith('{urls.NODE.prefix}')",
            "nodeSelector is for a node:// input; to place pods, use podTemplate",
        ),
        (f"!has(self.zone) || {_IN_OBJECT_STORE}", "zone is for an s3:// input"),
        _size_rule("splitSize", "1", "1Ti"),
    ],
    Output: [_url_rule("output"), _NO_PARENT],
    Shuffle: [_size_rule("sortBuffer", "64Ki", "1Gi")],
    Storage: [
        (
            "!has(self.endpoint) || self.endpoint.matches('^https?://[^@]+$')",
            "endpoint is a URL such as http://store:8333; credentials go in secretName's Secret",
        ),
        (
            f"!has(self.scratch) || self.scratch.matches('{_url_pattern('output')}')",
            f"on a cluster, scratch is {urls.cluster_forms('output')}",
        ),
    ],
}

_COLUMNS: list[Schema] = [
    {"name": "Phase", "type": "string", "jsonPath": ".status.phase"},
    {"name": "Tasks", "type": "string", "jsonPath": ".status.tasks"},
    {"name": "Reason", "type": "string", "jsonPath": ".status.reason"},
    {"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"},
    {"name": "Output", "type": "string", "jsonPath": ".spec.output.url", "priority": 1},
    {"name": "Message", "type": "string", "jsonPath": ".status.message", "priority": 1},
]
_CRON_COLUMNS: list[Schema] = [
    {"name": "Schedule", "type": "string", "jsonPath": ".spec.schedule"},
    {"name": "Zone", "type": "string", "jsonPath": ".spec.timeZone", "priority": 1},
    {"name": "Active", "type": "string", "jsonPath": ".status.active.job"},
    {"name": "Last", "type": "string", "jsonPath": ".status.last.result"},
    # kubectl shows a date as an age, and one in the future as <invalid>.
    {"name": "Next", "type": "string", "jsonPath": ".status.nextScheduleTime"},
    *(column for column in _COLUMNS if column["name"] in ("Reason", "Age", "Message")),
]


class _Resource(NamedTuple):
    description: str
    spec: type
    status: type
    short_name: str
    columns: list[Schema]
    max_name: int
    why_short: str


_RESOURCES = {
    KIND: _Resource(
        description="A MapReduce job. It runs once, and again when what it computes changes.",
        spec=JobSpec,
        status=JobStatus,
        short_name="mrj",
        columns=_COLUMNS,
        max_name=63,
        why_short="a job's name labels its pods",
    ),
    CRON_KIND: _Resource(
        description="A schedule. It makes one MapReduceJob for each of its ticks.",
        spec=CronSpec,
        status=CronStatus,
        short_name="cmrj",
        columns=_CRON_COLUMNS,
        max_name=MAX_NAME,
        why_short="a schedule's name starts the names of its jobs",
    ),
}


def _schema(kind: types.Type) -> Schema:
    match kind:
        case types.Metadata():
            return _schema(kind.type) | (kind.extra_json_schema or {})
        case types.StructType():
            return _object(kind)
        case types.UnionType():
            return _union([each for each in kind.types if not isinstance(each, types.NoneType)])
        case types.DictType(value_type=types.AnyType()):
            return {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        case types.DictType():
            return _given(
                type="object",
                additionalProperties=_schema(kind.value_type),
                minProperties=kind.min_length,
                maxProperties=kind.max_length,
            )
        case types.ListType() | types.VarTupleType():
            return _given(type="array", items=_schema(kind.item_type), maxItems=kind.max_length)
        case types.LiteralType():
            return {"type": "string", "enum": list(kind.values)}
        case types.StrType():
            return _given(
                type="string",
                minLength=kind.min_length,
                maxLength=kind.max_length,
                pattern=kind.pattern,
            )
        case types.IntType():
            return _given(type="integer", minimum=kind.ge, maximum=kind.le)
        case types.FloatType():
            return _given(type="number", minimum=kind.ge, maximum=kind.le)
        case types.BoolType():
            return {"type": "boolean"}
        case types.DateTimeType():
            return {"type": "string", "format": "date-time"}
    raise TypeError(f"no CRD schema for {kind}")


def _given(**keywords: object) -> Schema:
    return {name: value for name, value in keywords.items() if value is not None}


def _union(members: list[types.Type]) -> Schema:
    if len(members) == 1:
        return _schema(members[0])
    kinds = {type(member) for member in members}
    quantity = {"pattern": QUANTITY_PATTERN, "maxLength": 32}
    if kinds == {types.IntType, types.StrType}:
        # A string that states no length or pattern of its own is a quantity.
        own = {word: value for member in members for word, value in _schema(member).items()}
        del own["type"]
        return {"x-kubernetes-int-or-string": True} | (own or quantity)
    # No other mix of types can be declared, so `cpu: 0.5` needs a field without a type.
    untyped: Schema = {"x-kubernetes-preserve-unknown-fields": True}
    return untyped | quantity if types.FloatType in kinds else untyped


def _object(kind: types.StructType) -> Schema:
    rules = [{"rule": rule, "message": message} for rule, message in _RULES.get(kind.cls, [])]
    return _given(
        type="object",
        description=inspect.getdoc(kind.cls),
        required=[field.encode_name for field in kind.fields if field.required] or None,
        properties={field.encode_name: _property(field) for field in kind.fields},
        **{"x-kubernetes-validations": rules or None},
    )


def _property(field: types.Field) -> Schema:
    schema = _schema(field.type)
    if isinstance(field.default, str | int | float) and field.default not in ("", -1):
        schema["description"] += f" Default: {json.dumps(field.default)}."
    return schema


def definition(kind: str = KIND) -> Schema:
    resource, plural = _RESOURCES[kind], PLURALS[kind]
    status = _schema(types.type_info(resource.status))
    # Flux takes a resource that has no status for a finished one.
    status["default"] = {"observedGeneration": -1}
    schema = {
        "type": "object",
        "description": resource.description,
        "required": ["spec"],
        "properties": {"spec": _schema(types.type_info(resource.spec)), "status": status},
        "x-kubernetes-validations": [
            {
                "rule": f"size(self.metadata.name) <= {resource.max_name}",
                "message": f"{resource.why_short}, so keep it to {resource.max_name} characters",
            }
        ],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {
                "kind": kind,
                "plural": plural,
                "singular": kind.lower(),
                "shortNames": [resource.short_name],
            },
            "versions": [
                {
                    "name": VERSION,
                    "served": True,
                    "storage": True,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": resource.columns,
                    "schema": {"openAPIV3Schema": schema},
                }
            ],
        },
    }


def render(kind: str = KIND) -> str:
    header = "# Generated by `python -m podfold.spec.crd` from the types in podfold.spec.\n"
    return header + yaml.safe_dump(definition(kind), sort_keys=False, width=100)


if __name__ == "__main__":
    for copy, kind in COPIES.items():
        Path(copy).write_text(render(kind))
