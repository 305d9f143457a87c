"""Loading of an encoder from a directory or the Hugging Face hub.

transformers' model loader is not used: for a repository without safetensors, it asks the hub's
conversion service to open a pull request.
"""

import hashlib
import json
import pickle
import zipfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import LocalEntryNotFoundError, RemoteEntryNotFoundError
from safetensors.torch import load_file
from torch import Tensor, nn

from parafuse.errors import InputError, format_names
from parafuse.networks.encoders.wav2vec2 import Wav2Vec2
from parafuse.networks.encoders.whisper import Whisper
from parafuse.runtime.hashing import compute_digest

FAMILIES = ("whisper", "wav2vec2", "hubert", "wavlm")
FILE_SUFFIXES = (".json", ".safetensors", ".bin")
INDEX_SUFFIX = ".index.json"  # of the file that maps a sharded checkpoint's keys to its shards
WEIGHT_FILES = [
    name + suffix
    for name in ("model.safetensors", "pytorch_model.bin")
    for suffix in ("", INDEX_SUFFIX)
]
PREPROCESSOR_FILES = ("preprocessor_config.json", "processor_config.json")
# The key suffixes of weight normalization: torch's current ones, and those of older checkpoints.
LEGACY_SUFFIXES = {
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}

Encoder = Whisper | Wav2Vec2


@dataclass(frozen=True)
class EncoderSource:
    """`model` is a directory, or a repository name on the hub with an optional `revision`."""

    model: str
    revision: str | None = None

    @property
    def directory(self) -> Path | None:
        """The local directory; None if `model` is a repository name."""
        return path if (path := Path(self.model).expanduser()).is_dir() else None

    def get_signature(self) -> str:
        """Return a string that changes when the files do, without reading the weights."""
        with _report_load_errors(self):
            if not (directory := self.directory):
                return str(self.get_file_path("config.json"))  # the path contains the commit hash
            paths = [path for path in sorted(directory.iterdir()) if path.suffix in FILE_SUFFIXES]
            statuses = [path.stat() for path in paths]
        return compute_digest(
            [(s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in statuses]
        )

    def get_file_path(self, name: str) -> Path:
        """Return the path of the file `name`. A downloaded file is reused without a request."""
        if self.directory:
            return self.directory / name
        with suppress(LocalEntryNotFoundError):
            return self._download_file(name, local_files_only=True)
        return self._download_file(name, local_files_only=False)

    def find_file(self, names: Sequence[str]) -> Path:
        """Return the path of the first of `names` that is on disk, or else that the hub has."""
        for local_files_only in (True, False):
            for name in names:
                if self.directory:
                    if (path := self.directory / name).is_file():
                        return path
                    continue
                ignored = LocalEntryNotFoundError if local_files_only else RemoteEntryNotFoundError
                with suppress(ignored):
                    return self._download_file(name, local_files_only)
        raise InputError(f"it has none of the files {', '.join(names)}")

    def _download_file(self, name: str, local_files_only: bool) -> Path:
        options: dict[str, Any] = {"revision": self.revision, "local_files_only": local_files_only}
        return Path(hf_hub_download(self.model, name, **options))


def load_encoder(source: EncoderSource, depth: int | None = None) -> Encoder:
    """Load the first `depth` layers of the encoder at `source`, frozen; all layers by default.

    Raises:
        InputError: It cannot be found or read, is not in `FAMILIES`, or has too few layers.
    """
    with _report_load_errors(source):
        config = json.loads((config_path := source.get_file_path("config.json")).read_bytes())
        if not source.directory:  # take all files from one commit; the path is snapshots/<commit>/
            source = replace(source, revision=config_path.parent.name)
        if (family := config.get("model_type")) not in FAMILIES:
            raise InputError(f"its model_type is {family}, and not one of {format_names(FAMILIES)}")
        layer_count = config["encoder_layers" if family == "whisper" else "num_hidden_layers"]
        if (depth := layer_count if depth is None else depth) > layer_count:
            raise InputError(f"it has the layers 0 to {layer_count}, and no layer {depth}")
        load = _load_whisper if family == "whisper" else _load_wav2vec2
        return load(source, config, depth).eval().requires_grad_(False)


def compute_weights_digest(network: nn.Module) -> str:
    """Return the SHA-256 of `network`'s tensors in key order. Format 1 stores this value."""
    digest = hashlib.sha256()
    for _, tensor in sorted(network.state_dict().items()):
        digest.update(tensor.cpu().contiguous().numpy().data)
    return digest.hexdigest()


def _load_whisper(source: EncoderSource, config: dict[str, Any], depth: int) -> Encoder:
    encoder = Whisper(config, depth)
    _assign_weights(encoder, source, anchor_key="conv1.weight")
    return encoder


def _load_wav2vec2(source: EncoderSource, config: dict[str, Any], depth: int) -> Encoder:
    try:
        import transformers
    except ImportError:
        raise InputError("it needs parafuse's wav2vec2 extra: pip install '.[wav2vec2]'") from None
    directory = source.find_file(PREPROCESSOR_FILES).parent
    extractor = transformers.Wav2Vec2FeatureExtractor.from_pretrained(directory)
    with torch.device("meta"):  # the weights are about to be replaced
        model = transformers.AutoModel.from_config(
            transformers.AutoConfig.for_model(**config),
            attn_implementation="eager" if config["model_type"] == "wavlm" else "sdpa",
            dtype=torch.float32,
            trust_remote_code=False,
        )
    if hasattr(model, "masked_spec_embed"):  # only for SpecAugment, and not always stored
        del model.masked_spec_embed
    encoder = Wav2Vec2(model, config, max(depth, 1), extractor.do_normalize)
    _assign_weights(model, source, anchor_key="feature_extractor.conv_layers.0.conv.weight")
    return encoder


def _assign_weights(network: nn.Module, source: EncoderSource, anchor_key: str) -> None:
    """Replace the tensors of `network` with those at `source`, reading only the necessary shards.

    The stored keys have a prefix if the encoder was saved within a larger model. It is taken from
    the key that ends with `anchor_key`.
    """
    path = source.find_file(WEIGHT_FILES)
    if path.name.endswith(INDEX_SUFFIX):
        shard_by_key, shards = json.loads(path.read_bytes())["weight_map"], {}
    else:
        shards = {path.name: _map_tensors(path)}
        shard_by_key = dict.fromkeys(shards[path.name], path.name)
    expected, weights = network.state_dict(), {}
    for key, stored_key in _match_keys(expected, shard_by_key, anchor_key).items():
        if (name := shard_by_key[stored_key]) not in shards:
            if Path(name).name != name:
                raise InputError(f"{path.name} names the shard {name!r}, outside of its directory")
            shards[name] = _map_tensors(source.get_file_path(name))
        # A copy does not change when the file is overwritten.
        weights[key] = shards[name][stored_key].to(expected[key].dtype, copy=True)
    network.load_state_dict(weights, assign=True)


def _match_keys(
    keys: Collection[str], stored_keys: Collection[str], anchor_key: str
) -> dict[str, str]:
    """Map each of a network's `keys` to its name in `stored_keys`; see `_assign_weights`."""
    anchors = [key for key in stored_keys if f".{key}".endswith(f".{anchor_key}")]
    if len(anchors) != 1:
        raise InputError(f"expected one weight named {anchor_key}, found {len(anchors)}")
    matches = {key: anchors[0].removesuffix(anchor_key) + key for key in keys}
    for key, stored_key in matches.items():
        for suffix, legacy_suffix in LEGACY_SUFFIXES.items():
            if key.endswith(suffix) and stored_key not in stored_keys:
                matches[key] = stored_key.removesuffix(suffix) + legacy_suffix
    if missing := [key for key in matches.values() if key not in stored_keys]:
        raise InputError(f"it lacks the weights {format_names(missing, max_count=3)}")
    return matches


def _map_tensors(path: Path) -> Mapping[str, Tensor]:
    """Return the tensors at `path`, memory-mapped. No code in the file is run."""
    if path.suffix == ".safetensors":
        return load_file(path)
    if not zipfile.is_zipfile(path):
        raise InputError(
            f"{path.name} is damaged, or has the format of PyTorch before 1.6, which cannot be "
            "read safely; use a safetensors copy of the weights"
        )
    try:
        tensors: Mapping[str, Tensor] = torch.load(
            path, map_location="cpu", weights_only=True, mmap=True
        )
    except pickle.UnpicklingError:
        raise InputError(
            f"{path.name} is damaged, or contains objects other than tensors"
        ) from None
    return tensors


@contextmanager
def _report_load_errors(source: EncoderSource) -> Iterator[None]:
    """Re-raise any error from the block as an InputError that names `source`."""
    origin = "a directory" if source.directory else "no such directory; tried the Hugging Face hub"
    try:
        yield
    except InputError as error:
        raise InputError(f"the encoder {source.model}: {error}") from None
    except Exception as error:  # the hub, its transport and the parsers share no base class
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"cannot load the encoder {source.model} ({origin}): {cause}") from None
