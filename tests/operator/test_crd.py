from pathlib import Path

import pytest

from podfold.spec import crd

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("copy", crd.COPIES)
def test_the_crd_is_current(copy):
    assert (ROOT / copy).read_text() == crd.render(), "run `python -m podfold.spec.crd`"


def undescribed(schema, path):
    for name, each in schema.get("properties", {}).items():
        if not each.get("description"):
            yield f"{path}.{name}"
        yield from undescribed(each, f"{path}.{name}")
    for inner in ("items", "additionalProperties"):
        yield from undescribed(schema[inner], path) if inner in schema else ()


def test_kubectl_can_explain_every_field():
    (version,) = crd.definition()["spec"]["versions"]
    assert list(undescribed(version["schema"]["openAPIV3Schema"], "")) == []
