"""Argo CD's health check, run on statuses that the reconciler wrote."""

from pathlib import Path

import lupa.lua51
import pytest
import yaml

from fake_kubernetes import World, wants
from podfold.protocol.pods import Outcome, Status

PATCH = Path(__file__).parents[2] / "examples/gitops/argocd-cm.yaml"
KEY = "resource.customizations.health.mapreduce.podfold_MapReduceJob"


def health(world):
    lua = lupa.lua51.LuaRuntime()
    # Argo CD opens none of Lua's standard libraries.
    script = lua.eval("function(code, obj) return setfenv(loadstring(code), {obj = obj})() end")
    job = lua.table_from(world.all_jobs["job"], recursive=True)
    result = script(yaml.safe_load(PATCH.read_text())["data"][KEY], job)
    return result["status"], result["message"]


@pytest.mark.parametrize(("succeeded", "expected"), [(True, "Healthy"), (False, "Degraded")])
def test_a_job_is_progressing_until_its_current_spec_has_finished(succeeded, expected):
    world = World()
    assert health(world)[0] == "Progressing"
    world.start(wants(1))
    assert health(world)[0] == "Progressing"
    world.answer = Status("Finished", outcome=Outcome(succeeded, "the end"))
    world.step()
    assert health(world) == (expected, "the end")
    world.apply(runId="again")
    assert health(world)[0] == "Progressing"


def test_a_suspended_job_is_suspended():
    world = World(suspend=True)
    world.step()
    assert health(world)[0] == "Suspended"
