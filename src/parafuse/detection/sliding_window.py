"""Frame scores of audio of any length, from a network that scores one window at a time."""

from collections.abc import Callable, Iterable

import numpy as np

from parafuse.io.audio import SAMPLE_RATE

FRAME_RATE = 50  # frames per second
FRAME_SAMPLES = SAMPLE_RATE // FRAME_RATE
WINDOW_SECONDS = 12
WINDOW_SAMPLES = WINDOW_SECONDS * SAMPLE_RATE
CONTEXT_FRAMES = 40  # frames at a window's inner edges whose scores are discarded
MIN_WINDOW_SAMPLES = SAMPLE_RATE // 10  # a shorter window is zero-padded

# Maps one window's samples to its (frame, score) probabilities.
Tagger = Callable[[np.ndarray], np.ndarray]


def compute_frame_scores(blocks: Iterable[np.ndarray], tagger: Tagger) -> tuple[np.ndarray, float]:
    """Run `tagger` over overlapping windows of a recording.

    Args:
        blocks: Consecutive blocks of 16 kHz mono samples. Their sizes do not affect the result.
        tagger: Scores one window of at most `WINDOW_SAMPLES` samples.

    Returns:
        The (frame, score) probabilities, and the recording's duration in seconds.
    """
    hop_samples = WINDOW_SAMPLES - 2 * CONTEXT_FRAMES * FRAME_SAMPLES
    buffer, scores, first_frame, sample_count = np.zeros(0, dtype=np.float32), [], 0, 0
    for block in blocks:
        buffer, sample_count = np.concatenate([buffer, block]), sample_count + len(block)
        while len(buffer) > WINDOW_SAMPLES:
            scores.append(tagger(buffer[:WINDOW_SAMPLES])[first_frame:-CONTEXT_FRAMES])
            buffer, first_frame = buffer[hop_samples:], CONTEXT_FRAMES
    last_window = np.pad(buffer, (0, max(MIN_WINDOW_SAMPLES - len(buffer), 0)))
    scores.append(tagger(last_window)[first_frame:])
    frame_count = -(-sample_count // FRAME_SAMPLES)
    return np.concatenate(scores)[:frame_count], sample_count / SAMPLE_RATE
