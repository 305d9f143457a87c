"""A self-contained HTML page that shows the results and plays the audio."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import av
import jinja2
import numpy as np

from parafuse.inference.results import Timeline
from parafuse.io.audio import SAMPLE_RATE, iterate_audio_blocks
from parafuse.io.filesystem import open_atomically

SAMPLES_PER_PEAK = SAMPLE_RATE // 40  # one column of the waveform
BIT_RATE = 32_000
MIN_ROW_SECONDS, MAX_ROW_SECONDS = 20, 600
SPANS_PER_ROW = 8


def write_page(path: Path, results: Sequence[tuple[Path, Timeline]], labels: Sequence[str]) -> None:
    """Write the page to `path` atomically, holding one recording in memory at a time.

    Args:
        path: The HTML file.
        results: Each recording's path and timeline. The page embeds the audio as MP3.
        labels: The model's emotions.
    """
    loader = jinja2.PackageLoader("parafuse.inference")
    template = jinja2.Environment(loader=loader, autoescape=True).get_template("page.html")
    recordings = (_build_recording_context(*result) for result in results)
    chunks = template.generate(labels=labels, recordings=recordings)
    with open_atomically(path) as file:
        file.writelines(chunk.encode(errors="backslashreplace") for chunk in chunks)


def _build_recording_context(path: Path, timeline: Timeline) -> dict[str, Any]:
    mp3, peaks = _encode_audio(path)
    median_seconds = np.median([span.end - span.start for span in timeline.spans] or [0])
    row_seconds = np.clip(SPANS_PER_ROW * median_seconds, MIN_ROW_SECONDS, MAX_ROW_SECONDS)
    data = {
        "duration": timeline.duration,
        "rowSeconds": min(float(row_seconds), timeline.duration),
        "spans": [span.to_dict() for span in timeline.spans],
        "events": [event.to_dict() for event in timeline.events or ()],
        "peaksPerSecond": SAMPLE_RATE / SAMPLES_PER_PEAK,
        "peaks": base64.b64encode(peaks.tobytes()).decode(),
        "audio": base64.b64encode(mp3).decode(),
    }
    return {"name": str(path), "notes": timeline.notes, "data": data}


def _encode_audio(path: Path) -> tuple[bytes, np.ndarray]:
    """Return the audio at `path` as MP3, and the uint8 heights of its waveform's columns."""
    mp3, peaks = io.BytesIO(), []
    with av.open(mp3, "w", format="mp3") as container:
        options = {"compression_level": "9", "b": str(BIT_RATE)}  # the encoder's fastest mode
        stream: Any = container.add_stream("libmp3lame", SAMPLE_RATE, options, layout="mono")
        for block in iterate_audio_blocks(path):
            peaks.append(np.maximum.reduceat(np.abs(block), range(0, len(block), SAMPLES_PER_PEAK)))
            frame = av.AudioFrame.from_ndarray(block.clip(-1, 1)[None], "fltp", "mono")
            frame.sample_rate = SAMPLE_RATE
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    heights = np.sqrt(np.concatenate(peaks))  # quiet speech stays visible beside a shout
    return mp3.getvalue(), (255 * heights / max(heights.max(), 1e-9)).astype(np.uint8)
