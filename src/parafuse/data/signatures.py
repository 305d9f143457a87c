"""Perceptual signatures: recognise one recording after resampling, lossy coding, gain or trimming.

A signature has one 32-bit word for each 32 ms frame: 31 hash bits, and a flag for frames with
enough sound. The hash is the signs of random projections (SimHash) of each frequency's phase
advance over 128 ms. Gain, delay and linear filters cancel in that difference of phases, and codecs
preserve it in the strong harmonics, which dominate the projections. A second take of a sentence can
repeat the spectrogram closely, but not the phase: that needs every harmonic to within 2 Hz.
"""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from parafuse.io.audio import SAMPLE_RATE

SIGNATURE_VERSION = 1  # increment when `compute_signature` gives other bits
WINDOW_SAMPLES = 3072
HOP_SAMPLES = 512
FRAME_RATE = SAMPLE_RATE / HOP_SAMPLES
FREQUENCY_BINS = slice(58, 576)  # 300 to 3000 Hz, which a telephone line preserves
TIME_LAG = 4  # frames
FRAME_SAMPLES = WINDOW_SAMPLES + TIME_LAG * HOP_SAMPLES
CHUNK_FRAMES = 1024  # bounds the memory of the spectrogram
HASH_BITS = 31
ACTIVE_FLAG = np.uint32(1 << HASH_BITS)
HASH_MASK = ACTIVE_FLAG - np.uint32(1)

# Energy ratios that make a frame active.
MIN_RATIO_TO_PEAK = 1e-3
MIN_RATIO_TO_NOISE_FLOOR = 10
MIN_RATIO_OF_CHANGE = 1e-3
NEIGHBOURHOOD_FRAMES = 64

# Verification. Copies measure bit error rates up to about 0.25, and other speech from about 0.35.
MIN_MATCH_FRAMES = 10
MIN_COVERAGE = 2 / 3
MAX_BIT_ERROR_RATE = 0.30
CHANCE_BIT_ERROR_RATE = 0.5
SHORT_MATCH_MARGIN = 1.1  # divided by the square root of the frame count
CONTROL_SHIFT = 5  # frames
MIN_CONTROL_BIT_ERROR_RATE = 0.3  # speech has about 0.42
MAX_RATIO_TO_CONTROL = 0.75
PASSAGE_FRAMES = 12
MAX_PASSAGE_BIT_ERROR_RATE = 0.42
MAX_DIFFERENT_PASSAGE_SHARE = 0.04

# Candidate search.
HASH_TABLE_COUNT = 32
MIN_KEY_BITS = 20
MAX_KEY_BITS = 26
MAX_BUCKET_NEIGHBOURS = 4
FILTER_SHIFTS = (2, 4, 6)  # frames
BLOCK_FRAMES = 64
MAX_CANDIDATES_PER_BLOCK = 16
MIN_BLOCK_SCORE = 0.9  # like SHORT_MATCH_MARGIN, but lower: a match may span two blocks


class Candidate(NamedTuple):
    """Frames `start` to `stop` of signature `first` resemble those `offset` later in `second`."""

    first: int
    second: int
    offset: int
    start: int
    stop: int


def compute_signature(signal: np.ndarray) -> str:
    """Return the signature of the 16 kHz mono `signal` as versioned ASCII, 167 bytes a second.

    Word `t` describes the 0.32 s around `t / FRAME_RATE` seconds.
    """
    padded = np.pad(signal.astype(np.float32, copy=False), FRAME_SAMPLES // 2)
    padded /= max(padded.max(), -padded.min()) or 1
    frames = sliding_window_view(padded, WINDOW_SAMPLES)[::HOP_SAMPLES]
    chunks = [
        _hash_frames(frames[start : start + CHUNK_FRAMES + TIME_LAG])
        for start in range(0, len(frames) - TIME_LAG, CHUNK_FRAMES)
    ]
    hashes, energy = map(np.concatenate, zip(*chunks, strict=True))
    words = (hashes | ACTIVE_FLAG * _find_active_frames(energy)).astype("<u4")
    return f"{SIGNATURE_VERSION}:{base64.b64encode(words.tobytes()).decode()}"


def decode_signature(signature: str) -> np.ndarray:
    """Return the words of `signature`, shape (frame,); none if it has another version."""
    version, _, payload = signature.partition(":")
    is_current = version == str(SIGNATURE_VERSION)
    return np.frombuffer(base64.b64decode(payload) if is_current else b"", "<u4")


def is_same_audio(first: np.ndarray, second: np.ndarray, offset: int) -> bool:
    """Test whether two decoded signatures hold one recording.

    Frame `t` of `first` is compared with frame `t + offset` of `second`. The overlap must cover
    most of the shorter signature and agree throughout, so a shared jingle or vocalisation beside
    different speech is no match. Leading and trailing silence is ignored.
    """
    first_active = np.flatnonzero(first >= ACTIVE_FLAG)
    second_active = np.flatnonzero(second >= ACTIVE_FLAG) - offset
    if min(len(first_active), len(second_active)) < MIN_MATCH_FRAMES:
        return False
    start = max(first_active[0], second_active[0])
    stop = min(first_active[-1], second_active[-1]) + 1
    coverage = max(
        np.diff(active.searchsorted((start, stop)))[0] / len(active)
        for active in (first_active, second_active)
    )
    if coverage < MIN_COVERAGE:
        return False
    first, second = first[start:stop], second[start + offset : stop + offset]
    is_active = (first | second) >= ACTIVE_FLAG
    return _do_frames_agree(first[is_active], second[is_active])


def find_candidates(signatures: Sequence[np.ndarray]) -> Iterator[Candidate]:
    """Yield the alignments of the decoded `signatures` that are worth testing.

    This is locality-sensitive hashing with a bounded number of candidates for each block of
    frames, so the time is that of sorting the frames, even if all recordings share a jingle.
    """
    # In `words`, each signature starts at a block boundary and follows an empty block.
    block_counts = [1 + -(-len(signature) // BLOCK_FRAMES) for signature in signatures]
    owners = np.repeat(np.arange(len(signatures)), block_counts)
    starts = (np.cumsum([0, *block_counts]) + 1) * BLOCK_FRAMES
    words = np.zeros(starts[-1], np.uint32)  # with an empty block at the end
    for start, signature in zip(starts, signatures, strict=False):
        words[start : start + len(signature)] = signature
    alignments = _select_alignments(*_count_collisions(words))
    for block, distance in _filter_alignments(words, alignments):
        position = block * BLOCK_FRAMES
        first, second = int(owners[block]), int(owners[(position + distance) // BLOCK_FRAMES])
        offset = int(distance + starts[first] - starts[second])
        start = int(position - starts[first])
        yield Candidate(first, second, offset, start, start + BLOCK_FRAMES)


def _hash_frames(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the hashes of `frames` (frame, sample), and their energy without stationary sound."""
    window, projection = _get_transform()
    # Without `norm`, NumPy transforms float32 input in float64, several times more slowly.
    spectrum = np.fft.rfft(frames * window, norm="forward")[:, FREQUENCY_BINS]
    magnitude = np.abs(spectrum) + np.float32(1e-12)
    compressed = spectrum * (1 / np.sqrt(np.sqrt(magnitude)))  # magnitude ** 0.75
    phase_advance = compressed[TIME_LAG:] * compressed[:-TIME_LAG].conj()
    # A matrix product would start BLAS threads, whose busy waiting costs more than decoding.
    bits = np.vecdot(phase_advance.view(np.float32)[:, None], projection) > 0
    hashes = bits @ (1 << np.arange(HASH_BITS, dtype=np.uint32))
    earlier, later = magnitude[:-TIME_LAG], magnitude[TIME_LAG:]
    shared, change = np.vecdot(earlier, later), np.square(later - earlier).sum(axis=1)
    return hashes, np.where(change < MIN_RATIO_OF_CHANGE * shared, 0, np.minimum(shared, change))


@cache
def _get_transform() -> tuple[np.ndarray, np.ndarray]:
    """Return the analysis window, and the projection with shape (bit, input)."""
    input_size = 2 * (FREQUENCY_BINS.stop - FREQUENCY_BINS.start)  # real and imaginary parts
    signs = np.where(_generate_bytes("projection", input_size, HASH_BITS) < 128, 1, -1)
    return np.hanning(WINDOW_SAMPLES).astype(np.float32), np.ascontiguousarray(signs.T, np.float32)


def _generate_bytes(seed: str, row_count: int, column_count: int) -> np.ndarray:
    """Return pseudorandom bytes. NumPy's generators may change between versions; SHAKE does not."""
    stream = hashlib.shake_128(seed.encode()).digest(row_count * column_count)
    return np.frombuffer(stream, np.uint8).reshape(row_count, column_count)


def _find_active_frames(energy: np.ndarray) -> np.ndarray:
    """Mark the frames that a codec preserves: loud ones, and those of a long file's quiet turns."""
    threshold = MIN_RATIO_TO_PEAK * energy.max()
    padded = np.pad(energy, NEIGHBOURHOOD_FRAMES, mode="edge")
    neighbourhoods = sliding_window_view(padded, 2 * NEIGHBOURHOOD_FRAMES + 1)
    local_threshold = np.maximum(
        MIN_RATIO_TO_PEAK * neighbourhoods.max(axis=1).clip(min=threshold),
        MIN_RATIO_TO_NOISE_FLOOR * neighbourhoods.min(axis=1),
    )
    return np.asarray(energy > np.minimum(threshold, local_threshold))


def _compute_bit_error_rates(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.asarray(np.bitwise_count((first ^ second) & HASH_MASK) / HASH_BITS)


def _do_frames_agree(first: np.ndarray, second: np.ndarray) -> bool:
    """Test two equally long sequences of words for agreement overall and in each passage."""
    if len(first) < MIN_MATCH_FRAMES:
        return False
    rates = _compute_bit_error_rates(first, second)
    rate = rates.mean()
    short_match_limit = CHANCE_BIT_ERROR_RATE - SHORT_MATCH_MARGIN / len(rates) ** 0.5
    if rate > min(MAX_BIT_ERROR_RATE, short_match_limit):
        return False
    # Tones of one pitch agree, up to sign, at a wrong alignment too.
    control = _compute_bit_error_rates(first, np.roll(second, CONTROL_SHIFT))
    control_rate = np.minimum(control, 1 - control).mean()
    if control_rate < MIN_CONTROL_BIT_ERROR_RATE or rate > MAX_RATIO_TO_CONTROL * control_rate:
        return False
    passages = sliding_window_view(rates, min(PASSAGE_FRAMES, len(rates))).mean(axis=1)
    return bool(np.mean(passages > MAX_PASSAGE_BIT_ERROR_RATE) <= MAX_DIFFERENT_PASSAGE_SHARE)


def _count_collisions(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distinct `block << 32 | distance` of similar frames in `words`, with counts.

    Each hash table's key is a random subset of a word's bits. Keys grow with the logarithm of the
    frame count, which keeps chance collisions proportional to it.
    """
    positions = np.flatnonzero(words >= ACTIVE_FLAG).astype(np.uint64)
    active_words = words[positions]
    key_bits = min(max(len(positions).bit_length(), MIN_KEY_BITS), MAX_KEY_BITS)
    bit_orders = _generate_bytes("keys", HASH_TABLE_COUNT, HASH_BITS).argsort(kind="stable")
    tables = []
    for mask in (1 << bit_orders[:, :key_bits]).sum(axis=1).astype(np.uint64):
        entries = np.sort((active_words & mask) << 32 | positions)
        keys, frames = entries >> 32, (entries & 0xFFFFFFFF).astype(np.int64)
        alignments = []
        for step in range(1, MAX_BUCKET_NEIGHBOURS + 1):
            indices = np.flatnonzero(keys[step:] == keys[:-step])
            first, second = frames[indices], frames[indices + step]
            rates = [
                _compute_bit_error_rates(words[first + n], words[second + n]) for n in FILTER_SHIFTS
            ]
            is_similar = np.mean(rates, axis=0) < MAX_BIT_ERROR_RATE
            is_similar &= second - first >= MIN_MATCH_FRAMES  # a frame resembles its neighbours
            alignments.append((first // BLOCK_FRAMES << 32 | second - first)[is_similar])
        tables.append(np.unique_counts(np.concatenate(alignments)))
    distinct, inverse = np.unique_inverse(np.concatenate([table.values for table in tables]))
    return distinct, np.bincount(inverse, np.concatenate([table.counts for table in tables]))


def _select_alignments(alignments: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return each block's `alignments` with the highest `counts`."""
    ordered = alignments[np.lexsort((-counts, alignments >> 32))]
    blocks = ordered >> 32
    ranks = np.arange(len(blocks)) - blocks.searchsorted(blocks)
    return np.asarray(ordered[ranks < MAX_CANDIDATES_PER_BLOCK])


def _filter_alignments(words: np.ndarray, alignments: np.ndarray) -> Iterator[list[int]]:
    """Yield the block and distance of the `alignments` under which a block's frames agree."""
    windows = sliding_window_view(words, BLOCK_FRAMES)
    for start in range(0, len(alignments), CHUNK_FRAMES):
        blocks, distances = np.divmod(alignments[start : start + CHUNK_FRAMES], 1 << 32)
        first, second = windows[blocks * BLOCK_FRAMES], windows[blocks * BLOCK_FRAMES + distances]
        is_active = (first & second) >= ACTIVE_FLAG
        margins = CHANCE_BIT_ERROR_RATE - _compute_bit_error_rates(first, second)
        scores = margins.sum(axis=1, where=is_active) / np.sqrt(is_active.sum(axis=1))
        yield from np.column_stack([blocks, distances])[scores > MIN_BLOCK_SCORE].tolist()
