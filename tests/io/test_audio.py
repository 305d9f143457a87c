import hashlib

import av
import numpy as np
import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

from parafuse.errors import InputError
from parafuse.io.audio import DECODER_VERSION, load_audio

from file_mutations import MUTATIONS, SEEDED, mutate_file
from helpers import create_tone, write_audio

LOSSLESS_FILES = [
    "pcm24.wav", "float32.wav", "extensible.wav", "clip.flac", "streamed_length_max.wav",
    "streamed_length_zero.wav", "streamed.flac", "sphere.sph", "sphere_named.wav", "UPPER.WAV",
    "笑声 Glück 01.wav", "stereo_left_silent.wav", "stereo_opposite_polarity.wav",
]  # fmt: skip
MIN_CORRELATIONS = {
    "mulaw_8k.wav": 0.98, "stereo_44k.wav": 0.999, "mono_48k.wav": 0.999, "clip.ogg": 0.99,
    "clip.opus": 0.99, "clip.mp3": 0.99, "clip.m4a": 0.99,
}  # fmt: skip


@pytest.fixture
def reference(shared):
    return soundfile.read(shared / "fixtures/events/clip.wav", dtype="float32")[0]


@pytest.mark.parametrize("name", LOSSLESS_FILES)
def test_lossless_files_decode_exactly(shared, reference, name):
    np.testing.assert_array_equal(load_audio(shared / "fixtures/audio" / name), reference)


@pytest.mark.parametrize(("name", "min_correlation"), MIN_CORRELATIONS.items())
def test_lossy_and_resampled_files_keep_their_length_and_timing(
    shared, reference, name, min_correlation
):
    signal = load_audio(shared / "fixtures/audio" / name)
    assert abs(len(signal) - len(reference)) <= 1
    assert np.corrcoef(signal[:30000], reference[:30000])[0, 1] > min_correlation


def test_samples_over_full_scale_are_kept(tmp_path):
    signal = load_audio(write_audio(tmp_path / "loud.wav", 6 * create_tone(), subtype="FLOAT"))
    assert signal.max() == pytest.approx(1.8, abs=1e-3)


@pytest.mark.parametrize("channels", [2, 6, 8, 10])
def test_unrelated_channels_are_averaged(tmp_path, channels):
    signals = np.column_stack([create_tone(hertz=200 + 100 * index) for index in range(channels)])
    signal = load_audio(write_audio(tmp_path / "many.wav", signals, subtype="FLOAT"))
    np.testing.assert_allclose(signal, signals.mean(axis=1), atol=1e-6)


@pytest.mark.parametrize(
    ("suffix", "codec"),
    [("mp4", "aac"), ("mkv", "flac"), ("ts", "aac"), ("mpg", "mp2"), ("avi", "pcm_s16le")],
)
def test_the_audio_of_video_containers(tmp_path, suffix, codec):
    with av.open(tmp_path / f"a.{suffix}", "w") as container:
        stream = container.add_stream(codec, rate=48000, layout="mono")
        samples = create_tone(3, 440, 48000).astype(np.float32)[None]
        frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout="mono")
        frame.sample_rate, frame.pts = 48000, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    signal = load_audio(tmp_path / f"a.{suffix}")
    assert len(signal) == pytest.approx(48000, abs=1000)
    assert np.abs(np.fft.rfft(signal[16000:32000])).argmax() == 440


def test_tags_in_another_encoding_are_ignored(tmp_path):
    path = tmp_path / "tagged.wav"
    with soundfile.SoundFile(path, "w", 16000, 1) as file:
        file.title = "GlXck"
        file.write(create_tone())
    path.write_bytes(path.read_bytes().replace(b"GlXck", b"Gl\xfcck"))
    assert len(load_audio(path)) == 16000


@pytest.mark.parametrize("suffix", ["wav", "flac", "mp3", "aiff"])
def test_a_truncated_file_is_rejected(tmp_path, suffix):
    noise = np.random.default_rng(0).normal(0, 0.1, 80000)
    path = write_audio(tmp_path / f"cut.{suffix}", noise)
    assert len(load_audio(path)) == 80000
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=r"cut short|damaged"):
        load_audio(path)


@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_text("not audio at all"), "not an audio file"),
        (lambda path: write_audio(path, np.zeros(0)), "no samples"),
        (lambda path: write_audio(path, np.full(9000, np.nan), subtype="FLOAT"), "not finite"),
    ],
)
def test_bad_audio_is_rejected_with_its_cause(tmp_path, write, cause):
    write(tmp_path / "bad.wav")
    with pytest.raises(InputError, match=cause):
        load_audio(tmp_path / "bad.wav")


def test_channel_selects_one_channel(tmp_path):
    signals = np.column_stack([create_tone(hertz=200), create_tone(hertz=300)]).astype(np.float32)
    path = write_audio(tmp_path / "stereo.wav", signals, subtype="FLOAT")
    for channel in (0, 1):
        np.testing.assert_array_equal(load_audio(path, channel=channel), signals[:, channel])
    for channel in (-1, 2):
        with pytest.raises(InputError, match=f"channel is {channel}, but the audio has 2 channels"):
            load_audio(path, channel=channel)


def test_decoder_version_changes_with_the_decoded_samples(tmp_path):
    """If this fails after an intended change, increment DECODER_VERSION and update the values."""
    noise = np.random.default_rng(0).integers(-8000, 8000, (44_100, 2), dtype=np.int16)
    mixed = load_audio(write_audio(tmp_path / "mixed.wav", noise))
    resampled = load_audio(write_audio(tmp_path / "resampled.flac", noise, 44_100))
    assert (DECODER_VERSION, hashlib.sha256(mixed.tobytes()).hexdigest()[:16]) == (
        2,
        "4efa1cb50f8a155c",
    )
    # The resampler's last bits depend on the processor.
    assert len(resampled) == 16_000
    np.testing.assert_allclose(resampled[[0, 8000, -1]], [0.1268, -0.052609, -0.021533], atol=1e-5)


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "mp3", "aiff"])
@SEEDED
@given(MUTATIONS, st.sampled_from([0.01, 1]))
def test_mutated_audio_gives_finite_samples_or_an_input_error(
    tmp_path, suffix, mutations, max_position
):
    path = write_audio(tmp_path / f"a.{suffix}", create_tone(0.2))
    try:
        signal = load_audio(mutate_file(path, mutations, max_position))
    except InputError:
        return
    assert np.isfinite(signal).all()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.wav", b"version https://git-lfs.github.com/spec/v1\nsize 1\n", "git lfs pull"),
        ("a.pcm", b"\1\0" * 4000, "headerless PCM"),
        ("a.raw", b"\1\0" * 4000, "headerless PCM"),
    ],
    ids=["lfs", "pcm", "raw"],
)
def test_lfs_pointers_and_headerless_pcm_are_named(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        load_audio(tmp_path / name)
