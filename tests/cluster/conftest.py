"""With PODFOLD_KEEP_CLUSTER=1, a running cluster is used as it is, and a new one stays up."""

import os
import uuid

import pytest

import workload
from cluster import Cluster, Namespace, tool


@pytest.fixture(scope="session")
def cluster():
    check = tool("check", check=False)
    if check.returncode:
        pytest.skip(f"this machine cannot host the cluster: {check.stderr.strip()}")
    cluster, keep = Cluster(), os.environ.get("PODFOLD_KEEP_CLUSTER")
    try:
        if not (keep and cluster.is_up()):
            cluster.down()
            cluster.up()
        yield cluster
    finally:
        if not keep:
            cluster.down()


@pytest.fixture
def namespace(cluster):
    """It enforces the `restricted` Pod Security Standard, and has the word count's input."""
    namespace = Namespace(cluster, f"test-{uuid.uuid4().hex[:8]}")
    namespace.create()
    workload.upload(namespace)
    yield namespace
    cluster.kubectl("delete", "namespace", namespace.name, "--wait=false", "--ignore-not-found")
