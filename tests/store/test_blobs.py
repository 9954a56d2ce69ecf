"""What is particular to Azure and Google's store: credentials, errors, copies and encodings."""

import gc
import gzip
import json
import os
import subprocess
import sys

import pytest
from azure.identity import DefaultAzureCredential
from azure.storage.blob import ContentSettings
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from other_stores import connection_string
from podfold.errors import Conflict, StoreError, StoreUnavailable
from podfold.spec import Storage
from podfold.spec.urls import AZURE, GCS, scheme_of
from podfold.store import piecewise
from podfold.store.blobs import azure as azure_module
from podfold.store.blobs import base, google
from podfold.store.probe import Traits, probe
from podfold.store.routing import object_store

pytestmark = pytest.mark.slow
on_both = pytest.mark.parametrize("folder_url", ["azure", "gcs"], indirect=True)
VARIABLE = azure_module.CONNECTION_STRING


def own_store(url):
    return object_store(scheme_of(url), Storage())


def staged(store, url, data):
    with store.create(url, "attempt") as file:
        file.write(data)
        return file.finish()


@on_both
def test_the_probe_finds_nothing_lacking(folder_url):
    assert probe(own_store(folder_url), f"{folder_url}/probe", folder_url) == Traits(True, True)


def test_a_local_run_reads_one_cloud_and_replaces_its_output_in_the_other(azure, gcs, tmp_path):
    def podfold(*arguments):
        command = [sys.executable, "-m", "podfold", *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    rows = b'{"page": "a"}\n{"page": "b"}\n{"page": "a"}\n'
    own_store(gcs.url).put(f"{gcs.url}/logs/day=1/x.jsonl.gz", gzip.compress(rows))
    own_store(azure.url).put(f"{azure.url}/out/part-00007", b"old")
    own_store(azure.url).put(f"{azure.url}/out/_SUCCESS", b"")
    code = "from podfold import agg\ndef job(logs):\n"
    code += "    return logs.map(lambda row: [(row['page'], 1)]).aggregate(agg.sum())"
    spec = {
        "inputs": {"logs": {"url": f"{gcs.url}/logs/", "format": "jsonl"}},
        "output": {"url": f"{azure.url}/out", "ifExists": "Replace"},
        "storage": {"scratch": f"{gcs.url}/scratch", "account": "tests"},
        "code": code,
    }
    head = {"apiVersion": "mapreduce.podfold/v1alpha1", "kind": "MapReduceJob"}
    manifest = head | {"metadata": {"name": "clouds"}, "spec": spec}
    (tmp_path / "job.yaml").write_text(json.dumps(manifest))
    podfold("run", "job.yaml", "--workers", "1")
    assert sorted(podfold("cat", f"{azure.url}/out").splitlines()) == ["a\t2", "b\t1"]
    assert own_store(azure.url).stat(f"{azure.url}/out/part-00007") is None
    assert len([*own_store(gcs.url)._objects(gcs.url)]) == 1


# --- Reading and writing in pieces


@on_both
def test_an_object_that_shrinks_between_two_requests_does_not_just_end(folder_url, monkeypatch):
    monkeypatch.setattr(base, "FIRST_READ_BYTES", 4)
    store, url = own_store(folder_url), f"{folder_url}/file"
    store.put(url, bytes(range(100)))
    with store.open(url, 3, 90) as stream:
        assert b"".join(iter(lambda: stream.read(7), b"")) == bytes(range(3, 90))
    with store.open(url) as stream:
        store.put(url, b"new")
        with pytest.raises(Conflict):
            stream.read()


@on_both
def test_an_object_that_is_marked_as_gzip_is_read_as_it_is_stored(folder_url):
    store, url, data = own_store(folder_url), f"{folder_url}/a.gz", gzip.compress(b"text" * 99)
    blob = store._blob(url)
    if scheme_of(url) is AZURE:
        blob.upload_blob(data, content_settings=ContentSettings(content_encoding="gzip"))
    else:
        blob.content_encoding = "gzip"
        blob.upload_from_string(data)
    assert (store.read(url), store.read(url, 5, 12)) == (data, data[5:12])


@on_both
def test_a_large_file_is_saved_whole_or_leaves_nothing(folder_url, monkeypatch):
    for module in (piecewise, google):
        monkeypatch.setattr(module, "PIECE_BYTES", 256 << 10)
    store, data = own_store(folder_url), os.urandom(768 << 10)
    with store.create(f"{folder_url}/kept", "attempt") as file:
        file.write(data)
        entry = file.save(durable=False)
    with store.create(f"{folder_url}/dropped", "attempt") as file:
        file.write(data)
    del file
    gc.collect()
    assert [*store._objects(folder_url)] == [entry]
    assert store.read(entry.url, etag=entry.etag) == data


# --- What real Azure does, and Azurite does not


def report_copies(store, monkeypatch, *statuses):
    """The next looks at a blob show these states of its copy. Returns those not yet shown."""
    left, properties = [*statuses], store._properties

    def slow(url):
        blob = properties(url)
        blob.copy.status = left.pop(0) if left else blob.copy.status
        return blob

    monkeypatch.setattr(store, "_properties", slow)
    return left


def test_a_pending_copy_is_waited_for_and_a_failed_one_made_again(azure, monkeypatch):
    store, url = own_store(azure.url), f"{azure.url}/part"
    upload = staged(store, url, b"data")
    left = report_copies(store, monkeypatch, "pending", "pending", "failed", "success")
    with monkeypatch.context() as patch:
        patch.setattr(azure_module, "COPY_SECONDS", 0.1)
        with pytest.raises(StoreUnavailable, match="not finished copying"):
            store.publish(upload)
    (first,) = store.list(azure.url)
    store.publish(upload)
    assert left == []
    assert store.stat(url).etag != first.etag
    assert store.read(url) == b"data"


def test_a_failed_copy_of_an_aborted_upload_leaves_no_part(azure, monkeypatch):
    store = own_store(azure.url)
    upload = staged(store, f"{azure.url}/part", b"data")
    store.publish(upload)
    store.abort(upload)
    report_copies(store, monkeypatch, "failed")
    with pytest.raises(Conflict):
        store.publish(upload)
    assert [*store.list(azure.url)] == []


def test_a_blob_that_has_a_snapshot_can_be_deleted(azure):
    store, url = own_store(azure.url), f"{azure.url}/part"
    etag = store.put(url, b"data")
    store._blob(url).create_snapshot()
    store.delete(url, if_match=etag)
    assert store.stat(url) is None


def test_the_folders_of_a_hierarchical_namespace_are_no_files(azure):
    store = own_store(azure.url)
    for name in ("a", "a/b"):
        store._blob(f"{azure.url}/{name}").upload_blob(b"", metadata={"hdi_isfolder": "true"})
    store.put(f"{azure.url}/a/b/file", b"")
    assert store.stat(f"{azure.url}/a") is None
    assert [file.url for file in store.list(azure.url)] == [f"{azure.url}/a/b/file"]
    assert [*store.list_level(azure.url)] == [f"{azure.url}/a/"]
    store.remove_folder(f"{azure.url}/a")
    assert [*store.list_level(azure.url)] == []


# --- Credentials and errors


def test_azure_takes_a_secret_over_the_variable_and_sends_nothing_if_anonymous(
    azure, azurite, monkeypatch
):
    monkeypatch.setenv(VARIABLE, azurite.replace("a2V5", "b2xk"))
    with pytest.raises(StoreError, match=f"Storage Blob Data Reader.*{VARIABLE}"):
        [*own_store(azure.url).list(azure.url)]
    store = object_store(AZURE, Storage(), {VARIABLE: f"{azurite}\n"})
    store._service.create_container("public", public_access="container")
    store.put("az://public/a", b"open")
    store.put(f"{azure.url}/a", b"closed")
    anyone = object_store(AZURE, Storage(), {VARIABLE: azurite}, anonymous=True)
    assert [anyone.read(file.url) for file in anyone.list("az://public")] == [b"open"]
    with pytest.raises(StoreError, match="access denied"):
        anyone.read(f"{azure.url}/a")


def test_another_account_than_the_connection_strings_is_reached_by_identity():
    service = azure_module.AzureStore(Storage(account="other"))._service
    assert service.url == "https://other.blob.core.windows.net/"
    assert isinstance(service.credential, DefaultAzureCredential)
    assert (
        azure_module.AzureStore(Storage(account="other"), anonymous=True)._service.credential
        is None
    )


@pytest.mark.parametrize(
    ("text", "message"), [("", r"set `storage\.account`"), ("hunter2", "not a connection string")]
)
def test_azure_without_an_account_says_how_to_name_one(text, message, monkeypatch):
    monkeypatch.setenv(VARIABLE, text)
    with pytest.raises(StoreError, match=message) as raised:
        azure_module.AzureStore(Storage())
    assert "hunter2" not in str(raised.value)


def test_google_signs_in_with_the_key_in_a_secret(gcs):
    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    key = {"client_email": "job@example.com", "private_key": pem.decode()}
    secret = {"key.json": json.dumps(key | {"token_uri": f"{gcs.endpoint}/token"})}
    store = object_store(GCS, Storage(), secret)
    store.put("gs://private/a", b"data")
    assert store.read("gs://private/a") == b"data"
    with pytest.raises(StoreError, match="not public"):
        object_store(GCS, Storage(), secret, anonymous=True).read("gs://private/a")
    with pytest.raises(StoreError, match=r"may only be read.*allow storage\.objects\.create"):
        store.put("gs://read-only/a", b"")
    with pytest.raises(StoreError, match="not a service account's key"):
        object_store(GCS, Storage(), {"key.json": '{"type": "external_account"}'})


@on_both
def test_a_missing_bucket_is_not_taken_for_a_missing_file(folder_url):
    store, url = own_store(folder_url), f"{scheme_of(folder_url).prefix}absent/a"
    for call in (store.stat, store.read, lambda a: [*store.list(a)], lambda a: store.put(a, b"")):
        with pytest.raises(StoreError, match=r"no such (bucket|container)"):
            call(url)


def test_a_store_that_does_not_answer_is_waited_for(monkeypatch):
    monkeypatch.setattr(google, "RETRY_SECONDS", 0.01)
    monkeypatch.setattr(azure_module, "TRIES", 1)
    monkeypatch.setenv(VARIABLE, connection_string(9))
    for store in (azure_module.AzureStore(Storage()), google.GoogleStore(Storage())):
        for call in (store.stat, store.read, store.delete):
            with pytest.raises(StoreUnavailable):
                call("x://test/a")
        with pytest.raises(StoreUnavailable):
            store.put("x://test/a", b"")


def test_a_missing_sdk_is_named_by_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, google.__name__, None)
    with pytest.raises(StoreError, match=r"extra `gcs`.*`pip install 'google-cloud-storage>="):
        object_store(GCS, Storage(region="unused"))
