import http.client
import socket
import threading
from contextlib import ExitStack, closing

import pytest

from jobs import write_files
from podfold import sidecar
from podfold.protocol.run import Pod, Run
from podfold.spec import Input, JobSpec, Output


@pytest.fixture
def port(tmp_path):
    files = ["work/bundles/b1", "work/held/h1", "logs/a b.log", "logs/other.txt", "secret"]
    write_files(tmp_path, dict.fromkeys(files, "0123456789"))
    spec = JobSpec({"in": Input(f"node://{tmp_path}/logs/*.log")}, Output("/out"), code="")
    pod = Pod("token", "pod", "node", "127.0.0.1", work_folder=str(tmp_path / "work"))
    server = sidecar.Sidecar(Run("run", "job", spec, local_folder="/"), pod)
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        threading.Thread(target=server.serve, args=(listener,), daemon=True).start()
        yield listener.getsockname()[1]
        listener.shutdown(socket.SHUT_RDWR)


def get(port, path, token="token"):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        headers = {"Authorization": f"Bearer {token}", "Range": "bytes=2-4"}
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_it_serves_ranges_of_the_jobs_files_to_the_tokens_holder(port, tmp_path):
    assert get(port, "/bundles/b1") == (206, b"234")
    assert get(port, f"/node{tmp_path}/logs/a%20b.log") == (206, b"234")
    assert get(port, "/bundles/b1", token="other")[0] == 401


def test_it_serves_no_other_file(port, tmp_path):
    paths = ["/bundles/../held/h1", "/bundles/..%2Fheld%2Fh1", "/bundles/", f"{tmp_path}/secret"]
    paths += [f"/node{tmp_path}/{name}" for name in ("secret", "logs/other.txt", "logs/../secret")]
    assert [get(port, path)[0] for path in paths] == [404] * len(paths)


def test_silent_clients_fill_it_only_until_they_time_out(port, monkeypatch):
    monkeypatch.setattr(sidecar._Handler, "timeout", 2)
    with ExitStack() as stack:
        silent = [
            stack.enter_context(socket.create_connection(("127.0.0.1", port), timeout=10))
            for _ in range(sidecar.MAX_CONNECTIONS)
        ]
        assert get(port, "/bundles/b1")[0] == 503
        assert silent[0].recv(1) == b""
        assert get(port, "/bundles/b1") == (206, b"234")
