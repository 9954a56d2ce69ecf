import os

import pytest

import workload
from cluster import new_namespace, running_cluster, tool


def pytest_collection_modifyitems(items):
    """The first test's time must not include the building of the images."""
    for item in items:
        if "cluster" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(func_only=True))


@pytest.fixture(scope="session")
def cluster():
    if "PYTEST_XDIST_WORKER" in os.environ:
        pytest.skip("these tests share one cluster, and break it on purpose; run them without -n")
    check = tool("check", check=False)
    if check.returncode:
        pytest.skip(f"this machine cannot host the cluster: {check.stderr.strip()}")
    with running_cluster() as cluster:
        yield cluster


@pytest.fixture
def namespace(cluster):
    """It enforces the `restricted` Pod Security Standard, and has the word count's input."""
    with new_namespace(cluster) as namespace:
        workload.upload(namespace)
        yield namespace
