import json
import os
import pickle
import shutil
import sys
import types

import numpy as np
import pytest

from parafuse.data import recording
from parafuse.data.fingerprints import compute_fingerprints
from parafuse.errors import ErrorCollector, InputError
from parafuse.features import extraction
from parafuse.io.audio import load_audio
from parafuse.samples import Clip, Event, Sample

from helpers import ROOT, create_spec, create_tone, write_audio

IS09, FPPC = create_spec("parafuse.features.IS09"), create_spec("parafuse.features.FPPC")


class Constant:
    def __init__(self, value):
        self.value = value

    def __call__(self, recording):
        return [self.value]


def extract_clips(clips, specs=(IS09,), jobs=1):
    samples = [Sample(str(index), (clip,)) for index, clip in enumerate(clips)]
    return extraction.extract_features(
        samples, compute_fingerprints(samples, ErrorCollector()), specs, jobs
    )


@pytest.fixture
def decoded_paths(monkeypatch, empty_cache):
    """Each file is decoded once for validation, and once for its features."""
    paths = []
    monkeypatch.setattr(
        recording,
        "load_audio",
        lambda path, **kwargs: paths.append(path) or load_audio(path, **kwargs),
    )
    return paths


def test_clips_and_feature_sets_of_a_file_share_one_decoding(tmp_path, decoded_paths):
    path = write_audio(tmp_path / "a.wav", create_tone(2) * np.linspace(0, 1, 32000))
    is09, fppc = extract_clips([Clip(path, 0, 1, ()), Clip(path, 1, 2)], (IS09, FPPC))
    assert decoded_paths == [path, path]
    assert not np.array_equal(is09["0"], is09["1"])
    assert list(fppc) == ["0"]


def test_renamed_file_is_a_cache_hit(tmp_path, decoded_paths):
    path = write_audio(tmp_path / "a.wav")
    first = extract_clips([Clip(path)], (IS09, FPPC))
    second = extract_clips([Clip(shutil.copy(path, tmp_path / "b.wav"))], (IS09, FPPC))
    assert decoded_paths == [path, path]
    np.testing.assert_equal(first, second)


def test_new_audio_with_the_same_name_size_and_mtime_is_a_cache_miss(tmp_path):
    path = write_audio(tmp_path / "a.wav")
    mtime, (before,) = path.stat().st_mtime_ns, extract_clips([Clip(path)])
    os.utime(write_audio(path, create_tone(hertz=330)), ns=(mtime, mtime))
    assert not np.array_equal(extract_clips([Clip(path)])[0]["0"], before["0"])


def test_events_and_settings_are_in_the_cache_key(tmp_path):
    path = write_audio(tmp_path / "a.wav")
    options = [(), (Event(0, 0.5, "sob"),), (Event(0, 0.5, "sigh"),), (Event(0, 0.4, "sigh"),)]
    assert (
        len({extract_clips([Clip(path, events=e)], [FPPC])[0]["0"].tobytes() for e in options}) == 4
    )
    for value in (1, 2):
        assert extract_clips([Clip(path)], [create_spec(f"{__name__}.Constant", value=value)])[0][
            "0"
        ] == [value]


def test_parallel_extraction_equals_sequential(tmp_path, monkeypatch):
    clips = [
        Clip(write_audio(tmp_path / f"{hz}.wav", create_tone(hertz=hz))) for hz in (100, 200, 300)
    ]
    expected = extract_clips(clips)
    monkeypatch.setenv("PARAFUSE_CACHE", str(tmp_path / "other"))
    np.testing.assert_equal(extract_clips(clips, jobs=2), expected)


def test_non_finite_features_are_rejected(tmp_path):
    with pytest.raises(InputError, match=r"a\.wav.*finite"):
        extract_clips(
            [Clip(write_audio(tmp_path / "a.wav"))],
            [create_spec(f"{__name__}.Constant", value=np.nan)],
        )


def test_redefined_notebook_base_class_is_a_cache_miss(tmp_path, monkeypatch):
    clips = [Clip(write_audio(tmp_path / f"{hz}.wav", create_tone(hertz=hz))) for hz in (100, 200)]
    monkeypatch.setitem(sys.modules, "notebook", module := types.ModuleType("notebook"))
    for value in (1, 2):
        exec(f"class Base: __call__ = lambda *_: [{value}]\nclass Child(Base): pass", vars(module))
        (features,) = extract_clips(clips, [create_spec("notebook.Child")], jobs=2)
        assert features == {"0": [value], "1": [value]}


def test_worker_with_other_code_is_rejected():
    handle = extraction._ExtractorHandle.from_spec(FPPC)
    assert pickle.loads(pickle.dumps(handle)).get_extractor().version == handle.extractor.version
    handle.digest = "other"
    with pytest.raises(InputError, match="a worker has other weights or code"):
        pickle.loads(pickle.dumps(handle)).get_extractor()


@pytest.mark.parametrize(
    ("file_name", "changes"),
    [
        ("config.json", {"hidden_act": "relu"}),
        ("preprocessor_config.json", {"do_normalize": False}),
    ],
)
def test_changed_encoder_configuration_is_a_cache_miss(tmp_path, file_name, changes):
    model = shutil.copytree(ROOT / "tests/fixtures/format_1/wav2vec2", tmp_path / "model")
    encoder = create_spec("parafuse.networks.encoders.EncoderStatistics", model=str(model))
    clips = [Clip(write_audio(tmp_path / "a.wav", 0.01 * create_tone() + 0.2))]
    (before,) = extract_clips(clips, [encoder])
    (model / file_name).write_text(
        json.dumps(json.loads((model / file_name).read_text()) | changes)
    )
    (after,) = extract_clips(clips, [encoder])
    assert not np.allclose(after["0"], before["0"])
