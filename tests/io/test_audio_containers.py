"""Time lines, MP3 concatenation, format changes and tracks, on simulated files."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from parafuse.errors import InputError
from parafuse.io.audio import SAMPLE_RATE, iterate_audio_blocks, load_audio

from file_mutations import MUTATIONS, SEEDED, mutate_file
from helpers import create_tone
from media_files import encode_mp3, simulate_speech, write_media

ID3V1_TAG = b"TAG" + b"title".ljust(125, b"\0")


def generate_tone(hertz, seconds=1.0, rate=48_000):
    return create_tone(seconds, hertz, rate)


def find_frequency(signal, start, end):
    section = signal[round(start * SAMPLE_RATE) : round(end * SAMPLE_RATE)]
    return round(np.abs(np.fft.rfft(section, SAMPLE_RATE)).argmax(), -1)


def find_onset(signal, after=0.0):
    return after + np.argmax(np.abs(signal[round(after * SAMPLE_RATE) :]) > 0.1) / SAMPLE_RATE


def load_both_ways(path):
    signal = load_audio(path)
    np.testing.assert_array_equal(np.concatenate([*iterate_audio_blocks(path)]), signal)
    return signal


def create_cover_art_tag(size):
    content = np.random.default_rng(size).bytes(size)  # contains false frame headers
    return b"ID3\x03\0\0" + bytes(size >> bits & 0x7F for bits in (21, 14, 7, 0)) + content


@pytest.mark.parametrize(
    ("suffix", "codec"), [("mkv", "flac"), ("mp4", "aac"), ("mov", "pcm_s16le"), ("ts", "mp2")]
)
def test_audio_that_starts_after_the_video_keeps_its_time(tmp_path, suffix, codec):
    path = tmp_path / f"a.{suffix}"
    write_media(path, [generate_tone(440)], codec, video=True, shift=lambda _: 0.7)
    assert find_onset(load_both_ways(path)) == pytest.approx(0.7, abs=0.015)


def test_time_line_without_video_starts_at_the_first_sample(tmp_path):
    path = write_media(tmp_path / "a.mkv", [generate_tone(440)], shift=lambda _: 500)
    assert len(load_audio(path)) == SAMPLE_RATE


@pytest.mark.parametrize(
    ("suffix", "codec"), [("webm", "libopus"), ("mkv", "aac"), ("mp4", "aac"), ("ts", "mp2")]
)
def test_timestamp_gap_becomes_silence(tmp_path, suffix, codec):
    signal = np.concatenate([np.zeros(96_000), generate_tone(440)])
    reference = load_audio(write_media(tmp_path / f"reference.{suffix}", [signal], codec))
    path = write_media(tmp_path / f"a.{suffix}", [signal], codec, shift=lambda t: 0.8 * (t > 1))
    assert find_onset(load_both_ways(path)) == pytest.approx(find_onset(reference) + 0.8, abs=0.005)


@SEEDED
@given(st.dictionaries(st.integers(1, 9), st.floats(0.06, 40), max_size=4))
def test_gaps_add_up(tmp_path, gaps):
    def shift(time):
        return sum(seconds for tenth, seconds in gaps.items() if time >= tenth / 10)

    path = write_media(tmp_path / "a.mkv", [generate_tone(440)], "pcm_s16le", shift=shift)
    assert len(load_audio(path)) / SAMPLE_RATE == pytest.approx(1 + sum(gaps.values()), abs=0.002)


def test_timestamp_jitter_inserts_nothing(tmp_path):
    def shift(time):
        return max(0, 0.58 - 0.99 * time) * (time > 0.49)

    signal = generate_tone(440)
    reference = load_audio(write_media(tmp_path / "reference.mkv", [signal], "pcm_s16le"))
    path = write_media(tmp_path / "a.mkv", [signal], "pcm_s16le", shift=shift)
    np.testing.assert_array_equal(load_audio(path), reference)


def test_clock_reset_in_a_transport_stream_is_not_a_gap(tmp_path):
    path = write_media(
        tmp_path / "a.ts", [generate_tone(440, 2)], "mp2", shift=lambda t: 900 * (t > 1)
    )
    assert len(load_audio(path)) / SAMPLE_RATE == pytest.approx(2, abs=0.05)


def test_long_gap_streams_in_bounded_memory(tmp_path):
    path = write_media(tmp_path / "a.mkv", [generate_tone(440)], shift=lambda t: 3000 * (t > 0.5))
    tracemalloc.start()
    sample_count = sum(map(len, iterate_audio_blocks(path)))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sample_count / SAMPLE_RATE == pytest.approx(3001, abs=0.01)
    assert peak_bytes < 10e6


def test_gap_over_the_limit_is_rejected(tmp_path):
    path = write_media(tmp_path / "a.mkv", [generate_tone(440)], shift=lambda t: 1e7 * (t > 0.5))
    with pytest.raises(InputError, match="too long"):
        load_audio(path)
    with pytest.raises(InputError, match="timestamps jump by 10,000,000 s"):
        list(iterate_audio_blocks(path))


@pytest.mark.parametrize(
    "padding",
    [bytes(200_000), b"APETAGEX" + bytes(56) + ID3V1_TAG, b"\x55" * 900, create_cover_art_tag(300)],
    ids=["zeros", "tags", "filler", "id3v2"],
)
def test_bytes_after_the_last_mp3_frame_are_ignored(tmp_path, padding):
    content = encode_mp3(generate_tone(440))
    (tmp_path / "a.mp3").write_bytes(content + padding)
    assert len(load_audio(tmp_path / "a.mp3")) / SAMPLE_RATE == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize("has_header", [True, False])
@pytest.mark.parametrize(
    "separator",
    [b"", ID3V1_TAG, bytes(3000), ID3V1_TAG + create_cover_art_tag(90_000)],
    ids=["nothing", "id3v1", "zeros", "cover"],
)
def test_joined_mp3_files_are_decoded_in_full(tmp_path, separator, has_header):
    stereo = np.stack([generate_tone(600, rate=44_100)] * 2)
    parts = [(generate_tone(300), 48_000), (stereo, 44_100), (generate_tone(900), 48_000)]
    path = tmp_path / "a.mp3"
    path.write_bytes(separator.join(encode_mp3(*part, has_header) for part in parts))
    signal = load_both_ways(path)
    assert len(signal) / SAMPLE_RATE == pytest.approx(3.05, abs=0.07)
    assert [find_frequency(signal, at + 0.2, at + 0.9) for at in range(3)] == [300, 600, 900]
    assert find_frequency(load_audio(path, channel=1), 0.2, 0.9) == 300


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda mp3: mp3[: len(mp3) // 2].ljust(len(mp3), b"\0"), "cut short"),
        (lambda mp3: mp3 + mp3[: len(mp3) // 2], "cut short"),
        (lambda mp3: mp3[:5000] + b"\x55" * 1000 + mp3[6000:], "damaged"),
    ],
)
def test_mp3_that_lost_audio_is_rejected(tmp_path, corrupt, cause):
    (tmp_path / "a.mp3").write_bytes(corrupt(encode_mp3(simulate_speech())))
    with pytest.raises(InputError, match=cause):
        load_audio(tmp_path / "a.mp3")


@pytest.mark.parametrize(("suffix", "codec"), [("aac", "aac"), ("ts", "mp2"), ("ogg", "libopus")])
def test_rate_and_layout_may_change_in_other_formats(tmp_path, suffix, codec):
    first = write_media(tmp_path / f"1.{suffix}", [generate_tone(300)], codec)
    stereo = np.stack([generate_tone(600, rate=24_000)] * 2)
    second = write_media(tmp_path / f"2.{suffix}", [stereo], codec, 24_000)
    (path := tmp_path / f"a.{suffix}").write_bytes(first.read_bytes() + second.read_bytes())
    signal = load_both_ways(path)
    assert len(signal) / SAMPLE_RATE == pytest.approx(2.05, abs=0.07)
    assert [find_frequency(signal, at + 0.2, at + 0.9) for at in range(2)] == [300, 600]


@pytest.mark.parametrize("speech_index", [0, 1])
@pytest.mark.parametrize(
    "other",
    [
        np.zeros(96_000),
        generate_tone(50, 2),
        generate_tone(60, 2),
        np.random.default_rng(0).normal(0, 0.1, 96_000),
    ],
    ids=["silence", "hum50", "hum60", "hiss"],
)
def test_track_with_speech_is_selected(tmp_path, other, speech_index):
    tracks = [other]
    tracks.insert(speech_index, simulate_speech())
    expected = load_audio(write_media(tmp_path / "speech.mkv", [simulate_speech()]))
    np.testing.assert_array_equal(load_both_ways(write_media(tmp_path / "a.mkv", tracks)), expected)


def test_first_of_duplicate_tracks_is_selected(tmp_path):
    expected = load_audio(write_media(tmp_path / "speech.mkv", [simulate_speech()]))
    path = write_media(tmp_path / "a.mkv", [simulate_speech(), simulate_speech() / 2])
    np.testing.assert_array_equal(load_audio(path), expected)


@pytest.mark.parametrize("is_stationary", [False, True])
def test_tracks_that_may_each_be_speech_are_rejected(tmp_path, is_stationary):
    tracks = [np.zeros(96_000), simulate_speech(seed=1), simulate_speech(seed=2)]
    if is_stationary:
        tracks[1:] = np.random.default_rng(0).normal(0, 0.1, (2, 96_000))
    with pytest.raises(InputError, match=r"audio tracks 1, 2 differ.*-map 0:a:1"):
        load_audio(write_media(tmp_path / "a.mkv", tracks))


@pytest.mark.parametrize("suffix", ["mkv", "mp3"])
@SEEDED
@given(MUTATIONS)
def test_mutated_container_gives_finite_samples_or_an_input_error(tmp_path, suffix, mutations):
    path, speech = tmp_path / f"a.{suffix}", simulate_speech(0.3, 16_000)
    if suffix == "mp3":
        path.write_bytes(encode_mp3(speech, 16_000) * 2)
    else:
        write_media(path, [0 * speech, speech], rate=16_000, options={"fflags": "bitexact"})
    try:
        signal = load_audio(mutate_file(path, mutations))
    except InputError:
        return
    assert np.isfinite(signal).all()
