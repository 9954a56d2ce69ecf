import contextlib
import os
import uuid
from types import SimpleNamespace

import hypothesis
import pytest

import hadoop
from other_stores import connection_string, running_azurite, running_fake_google
from podfold import sealing
from podfold.protocol.run import Run
from podfold.spec import Input, JobSpec, Output, Storage
from podfold.store import open_store, pacing, routing
from s3rules import behind_rules
from seaweed import CREDENTIALS, Seaweed

# No test may reach a real account: a forgotten endpoint meets a closed port on loopback.
CLOUD_VARIABLES = "AWS_", "AZURE_", "GOOGLE_", "KUBERNETES_", "HADOOP_", "HDFS_"
for name in [name for name in os.environ if name.startswith(CLOUD_VARIABLES)]:
    del os.environ[name]
os.environ |= CREDENTIALS | {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AZURE_STORAGE_CONNECTION_STRING": connection_string(9),
    "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential",  # and not the metadata server
    "STORAGE_EMULATOR_HOST": "http://127.0.0.1:9",
    "NO_GCE_CHECK": "true",
}
# No run makes a key in the user's cache folder, and tests can open what runs have sealed.
os.environ[sealing.KEY_VARIABLE] = "the tests' key"
sealing.use_secret(os.environ[sealing.KEY_VARIABLE])

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.register_profile(
    "fresh",
    hypothesis.settings.get_profile("seeded"),
    derandomize=False,
    max_examples=300,
    print_blob=True,
)
hypothesis.settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if "s3" in item.fixturenames:
            item.add_marker("s3")
        if "hdfs" in item.fixturenames:
            item.add_marker("slow")
        if item.get_closest_marker("soak") and not item.get_closest_marker("cluster"):
            item.add_marker(pytest.mark.timeout(1800))
    if "soak" not in config.option.markexpr:
        soak = [item for item in items if item.get_closest_marker("soak")]
        config.hook.pytest_deselected(items=soak)
        items[:] = [item for item in items if not item.get_closest_marker("soak")]


def pytest_unconfigure():
    hadoop.stop_if_ours()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI skips nothing: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def seaweed(tmp_path_factory):
    server = Seaweed(tmp_path_factory.mktemp("seaweed"))
    yield server
    server.stop()


@pytest.fixture(scope="session")
def like_aws(seaweed):
    with behind_rules(seaweed.endpoint, "aws") as endpoint:
        yield endpoint


@pytest.fixture
def s3(seaweed, like_aws, monkeypatch):
    """A fresh bucket, which the AWS_* variables lead to. It has AWS's rule for uploads."""
    bucket = f"test-{uuid.uuid4().hex[:12]}"
    seaweed.client.create_bucket(Bucket=bucket)
    monkeypatch.setenv("AWS_ENDPOINT_URL", like_aws)
    return SimpleNamespace(
        url=f"s3://{bucket}", bucket=bucket, endpoint=like_aws, client=seaweed.client
    )


@pytest.fixture
def s3_rules(s3, monkeypatch):
    """Call it with the names of more rules for the bucket to follow."""
    with contextlib.ExitStack() as stack:

        def add(*rules):
            s3.endpoint = stack.enter_context(behind_rules(s3.endpoint, *rules))
            monkeypatch.setenv("AWS_ENDPOINT_URL", s3.endpoint)

        yield add


@pytest.fixture(scope="session")
def azurite(tmp_path_factory):
    with running_azurite(tmp_path_factory.mktemp("azurite")) as text:
        yield text


@pytest.fixture(scope="session")
def fake_google():
    with running_fake_google() as endpoint:
        yield endpoint


@pytest.fixture
def azure(azurite, monkeypatch):
    """A fresh folder in Azurite, which the SDK's variable leads to."""
    monkeypatch.setenv("AZURE_STORAGE_CONNECTION_STRING", azurite)
    monkeypatch.setattr(routing, "_object_stores", {})
    return SimpleNamespace(url=f"az://test/{uuid.uuid4().hex[:12]}")


@pytest.fixture
def gcs(fake_google, monkeypatch):
    """The same in the fake of Google's store, in a bucket that takes writes at any pace."""
    monkeypatch.setattr(pacing, "SECONDS_BETWEEN_WRITES", 0)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", fake_google)
    monkeypatch.setattr(routing, "_object_stores", {})
    return SimpleNamespace(url=f"gs://test/{uuid.uuid4().hex[:12]}", endpoint=fake_google)


@pytest.fixture
def hdfs(monkeypatch):
    """A fresh folder in a real HDFS, and a user who is not its superuser."""
    monkeypatch.setenv("HADOOP_USER_NAME", "tester")
    monkeypatch.setattr(routing, "_object_stores", {})
    with hadoop.fresh_folder() as folder:
        yield folder


@pytest.fixture(params=["files", pytest.param("s3", marks=pytest.mark.s3)])
def folder_url(request, tmp_path):
    """A test may also name "azure", "gcs" and "hdfs" as its indirect parameters."""
    if request.param == "files":
        return str(tmp_path / "folder")
    return f"{request.getfixturevalue(request.param).url}/folder"


@pytest.fixture
def store(folder_url):
    storage = Storage(endpoint=os.environ["AWS_ENDPOINT_URL"])
    spec = JobSpec({"in": Input(folder_url)}, Output(folder_url), code="", storage=storage)
    return open_store(Run("test", "test", spec, local_folder="/"))
