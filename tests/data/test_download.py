import hashlib
import json
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

from scumble.data.download import download
from scumble.data.load import load_dataset
from scumble.data.options import DataOptions
from scumble.manifests.errors import ScumbleError
from tests.data.builders import PACS_CLASSES, pacs_parquet

FILE = "data/train-00000-of-00001.parquet"
PAGE = b"<html>Sign in to use this network.</html>"


class Hub(BaseHTTPRequestHandler):
    """The two calls that a download makes, with the fault that the server is set to."""

    def do_GET(self):
        fault, listing = self.server.fault, "/api/" in self.path
        self.server.requests += 1
        entry = {"type": "file", "path": FILE, "size": len(self.server.content), "oid": "0" * 40}
        body = json.dumps([entry]).encode() if listing else self.server.content
        faulty = fault.endswith("listing" if listing else "file")
        body = PAGE if faulty and fault.startswith("page") else body
        self.send_response(404 if faulty and fault.startswith("404") else 200)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", hashlib.sha256(body).hexdigest())
        self.send_header("X-Repo-Commit", "1" * 40)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[: len(body) // 2] if faulty and fault.startswith("cut") else body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = HTTPServer(("127.0.0.1", 0), Hub)
    server.content = pacs_parquet(tmp_path / "served.parquet").read_bytes()
    server.fault, server.requests = "", 0
    endpoint, resolve = f"http://127.0.0.1:{server.server_port}", socket.getaddrinfo

    def only_the_mock(host, port, *rest, **named):
        if (host, port) != server.server_address:
            pytest.fail(f"The client tried to reach {host}:{port}.")
        return resolve(host, port, *rest, **named)

    monkeypatch.setattr(socket, "getaddrinfo", only_the_mock)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    # The client derives both of these from HF_ENDPOINT when it is imported.
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(time, "sleep", lambda seconds: None)  # The client waits between tries.
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_an_absent_benchmark_is_fetched_once(hub, data_folder, tmp_path):
    (data_folder / "pacs").mkdir(parents=True)
    assert load_dataset("pacs", DataOptions(), tmp_path / "cache").classes == PACS_CLASSES
    hub.requests = 0
    assert download("PACS") == data_folder / "pacs"
    assert hub.requests == 0


@pytest.mark.parametrize("part", ["listing", "file"])
@pytest.mark.parametrize("fault", ["404", "page", "cut"])
def test_a_failed_download_leaves_no_dataset_and_can_be_repeated(hub, data_folder, fault, part):
    hub.fault = f"{fault} {part}"
    with pytest.raises(ScumbleError, match=r"Cannot download PACS.*by hand.*drive\.google"):
        download("pacs")
    assert not (data_folder / "pacs").exists()
    hub.fault = ""
    assert (download("pacs") / FILE).read_bytes() == hub.content


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("vlcs", r"https://\S+ and unpack it all into .*vlcs"),
        ("terra_incognita", "eccv_18_annotations.tar.gz"),
        ("painter-by-numbers", "--paintings"),
        ("mnist", "Choose from: pacs"),
    ],
)
def test_without_a_public_copy_there_are_instructions(name, message):
    with pytest.raises(ScumbleError, match=message):
        download(name)
