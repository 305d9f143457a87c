"""The checkpoint layouts that encoders are published in, from a directory and from a mock hub."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import huggingface_hub.constants
import pytest
import safetensors.torch
import torch
import transformers

from parafuse.errors import InputError
from parafuse.networks.encoders.pretrained import (
    EncoderSource,
    compute_weights_digest,
    load_encoder,
)

from tiny_encoders import write_wav2vec2, write_whisper

COMMIT = "c0" * 20
LAYOUTS = ["model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json"]


def load_digest(model, depth=None):
    return compute_weights_digest(load_encoder(EncoderSource(str(model)), depth))


def convert_checkpoint(directory, layout, prefix="", **save_options):
    """Rewrite the weights as `layout`, with legacy key names. Layer 2 has its own shard."""
    weights = {
        prefix
        + key.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): value.clone()
        for key, value in safetensors.torch.load_file(directory / "model.safetensors").items()
    }
    (directory / "model.safetensors").unlink()
    name = layout.removesuffix(".index.json")
    weight_map = dict.fromkeys(weights, name)
    if name != layout:
        weight_map = {key: f"{int('encoder.layers.2' in key)}-{name}" for key in weights}
        (directory / layout).write_text(json.dumps({"weight_map": weight_map}))
    save = torch.save if name.endswith(".bin") else safetensors.torch.save_file
    for shard in set(weight_map.values()):
        tensors = {key: value for key, value in weights.items() if weight_map[key] == shard}
        save(tensors, directory / shard, **save_options)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A server of the files in its `directory`, which logs the paths of all `requests`."""

    class Handler(BaseHTTPRequestHandler):
        def send_file(self):
            server.requests.append(f"{self.command} {self.path}")
            path = server.directory / self.path.rpartition("/")[2]
            content = path.read_bytes() if path.is_file() else b""
            self.send_response_only(200 if content else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            if not content:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        do_GET = do_HEAD = do_POST = send_file  # noqa: N815

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.directory, server.requests = tmp_path / "repository", []
        endpoint = f"http://127.0.0.1:{server.server_port}"
        for name, value in {
            "ENDPOINT": endpoint,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setattr(huggingface_hub.constants, name, value)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("family", ["whisper", "wavlm"])
def test_every_layout_gives_the_same_weights(tmp_path, family, layout):
    write_whisper(tmp_path) if family == "whisper" else write_wav2vec2(tmp_path, family)
    expected = load_digest(tmp_path)
    convert_checkpoint(tmp_path, layout, prefix=f"{family}.")
    assert load_digest(tmp_path) == expected


def test_pickle_from_before_the_zip_format_is_rejected(tmp_path):
    write_whisper(tmp_path)
    convert_checkpoint(tmp_path, "pytorch_model.bin", _use_new_zipfile_serialization=False)
    with pytest.raises(InputError, match=r"PyTorch before 1\.6"):
        load_digest(tmp_path)


@pytest.mark.parametrize(
    "architecture", ["WhisperForAudioClassification", "WhisperModel", "WhisperEncoder"]
)
def test_whisper_is_read_from_any_architecture(tmp_path, architecture):
    write_whisper(tmp_path / "whole", architecture=architecture)
    cls = getattr(transformers.models.whisper.modeling_whisper, architecture)
    model = cls.from_pretrained(tmp_path / "whole")
    model.save_pretrained(tmp_path / "sharded", max_shard_size="20KB")
    assert (tmp_path / "sharded/model.safetensors.index.json").exists()
    expected = compute_weights_digest(getattr(model, "encoder", model))
    assert load_digest(tmp_path / "whole") == load_digest(tmp_path / "sharded") == expected


@pytest.mark.parametrize("layout", LAYOUTS)
def test_hub_receives_only_file_requests_and_none_once_cached(hub, layout):
    expected = load_digest(write_wav2vec2(hub.directory, "wavlm"), depth=2)
    convert_checkpoint(hub.directory, layout)
    threads = set(threading.enumerate())
    assert load_digest("owner/name", depth=2) == expected
    assert not [t for t in set(threading.enumerate()) - threads if "conversion" in t.name]
    assert f"GET /owner/name/resolve/{COMMIT}/{layout}" in hub.requests
    for request in hub.requests:
        assert request.startswith(("HEAD /owner/name/resolve/", "GET /owner/name/resolve/"))
        assert "/1-" not in request  # the shard of the unused layer
    hub.requests.clear()
    assert load_digest("owner/name", depth=2) == expected
    assert hub.requests == []


def test_code_in_a_pickle_is_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return (tmp_path / "marker").touch, ()

    (write_whisper(tmp_path) / "model.safetensors").unlink()
    torch.save({"conv1.weight": Payload()}, tmp_path / "pytorch_model.bin")
    with pytest.raises(InputError, match="objects other than tensors"):
        load_digest(tmp_path)
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"0-', '"../0-', "outside of its directory"),
        ("encoder.conv2.bias", "other", "lacks the weights model.encoder.conv2.bias"),
        ("encoder.conv1.weight", "other", "one weight named conv1.weight, found 0"),
    ],
)
def test_invalid_shard_index_is_rejected(tmp_path, old, new, message):
    convert_checkpoint(write_whisper(tmp_path), LAYOUTS[0])
    index = tmp_path / LAYOUTS[0]
    index.write_text(index.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load_digest(tmp_path)
