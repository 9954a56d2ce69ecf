import itertools

import pytest

from probe_job import Site
from rig import Rig


@pytest.fixture
def site(tmp_path):
    return Site(str(tmp_path / "data"), tmp_path)


@pytest.fixture
def rigs():
    """Makes rigs, and ends their processes after the test."""
    made, serials = [], itertools.count()

    def make(site, spec, patches=()):
        made.append(Rig(site, spec, f"run-{next(serials)}", patches))
        return made[-1]

    yield make
    for rig in made:
        rig.close()
