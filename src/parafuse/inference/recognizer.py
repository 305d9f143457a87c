"""Emotion recognition with a model file."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from parafuse.data.recording import Recording, check_signal, check_times, crop_events, extract_clip
from parafuse.detection.detector import Detector, get_detector_preprocessing
from parafuse.errors import InputError, format_names, format_option, prefix_errors
from parafuse.inference.model_file import DAMAGED_MESSAGE, read_model_file, verify_preprocessing
from parafuse.inference.results import ChannelResult, Result, Timeline
from parafuse.inference.segmentation import choose_spans, iterate_span_signals
from parafuse.inference.stored_channels import StoredChannel
from parafuse.inference.user_events import AnnotationOptions, Events, parse_user_events
from parafuse.inference.voice_activity import VoiceActivityDetector
from parafuse.io.audio import SAMPLE_RATE, AudioInput, iterate_audio_blocks, load_audio
from parafuse.runtime.onnx_model import OnnxModel
from parafuse.samples import Clip, Event

DETECTED = "detected"
MAX_DURATION_RATIO = 3  # audio this many times as long as a long training sample gets a note
DECIMALS = 7  # the precision of float32


class Recognizer:
    """A loaded model file: `Recognizer.load("model.parafuse").recognize("clip.wav").emotion`.

    Attributes:
        labels: The model's emotions.
        channels: The names of its channels.
        record: Its training data and settings, validation scores and library versions.
        annotation_options: How it reads annotation files.
        is_multithreaded: Whether it has an encoder or a detector, which run on several threads.
    """

    def __init__(self, model: Mapping[str, Any], allow: Collection[str] = ()) -> None:
        verify_preprocessing("audio", model["preprocessing"], {"sample_rate": SAMPLE_RATE})
        self.labels: list[str] = model["labels"]
        self.record: dict[str, Any] = model["record"]
        self.channels: list[str] = [*model["channels"], *model["untrained"]]
        self.annotation_options = AnnotationOptions.from_dict(model["reading"])
        self._trained_channels = {
            name: StoredChannel(stored, len(self.labels), allow)
            for name, stored in model["channels"].items()
        }
        self._network = OnnxModel(model["network"])
        self._typical_seconds: float = model["durations"]["typical"]
        self._long_seconds: float = model["durations"]["long"]
        self._kinds, self._detector = self.annotation_options.vocabulary.kinds, None
        if stored := model["detector"]:
            verify_preprocessing("detector", stored["preprocessing"], get_detector_preprocessing())
            self._detector = Detector(OnnxModel(stored["graph"], threaded=True), stored["settings"])
            self._kinds = self._detector.kinds
        has_encoder = any(channel.has_encoder for channel in self._trained_channels.values())
        self.is_multithreaded = has_encoder or self._detector is not None

    @classmethod
    def load(cls, path: str | os.PathLike[str], allow: Collection[str] = ()) -> Recognizer:
        """Load the model file at `path`.

        Args:
            path: A `model.parafuse`.
            allow: The class paths of custom feature sets that the model may import.

        Raises:
            InputError: The file is missing, damaged or from a newer release, or it needs a class
                that is not in `allow`.
        """
        with prefix_errors(str(path)):
            try:
                return cls(read_model_file(Path(path)), allow)
            except KeyError, TypeError, AttributeError:
                raise InputError(DAMAGED_MESSAGE) from None

    def recognize(
        self, audio: AudioInput, sample_rate: int | None = None, events: Events | None = None
    ) -> Result:
        """Predict one emotion for the whole of `audio`.

        Args:
            audio: An audio or video file, or an array of floats or integers with the axes (sample),
                (sample, channel) or (channel, sample).
            sample_rate: The sample rate of an array, in Hz.
            events: An annotation file, or events. By default, a model that was trained on detected
                events detects them, and for any other model they are unknown.

        Raises:
            InputError: `audio` or `events` is invalid, or all channels abstain.
        """
        known_events, notes = self._parse_events(events, audio)
        check_signal(signal := load_audio(audio, sample_rate))
        if known_events is None and self._detector:
            known_events = self._detector.detect_blocks([signal]).events
        result = self._predict(extract_clip(Clip(Path(), events=known_events), signal), notes)
        if result.emotion is None:
            names = format_names(self._trained_channels)
            raise InputError(" ".join([f"all channels abstained: {names}.", *result.notes]))
        if result.end > MAX_DURATION_RATIO * self._long_seconds:
            result.notes.append(
                "The audio is far longer than the training samples of about "
                f"{self._typical_seconds:.0f} s; {format_option('timeline')} cuts it into "
                "such spans."
            )
        return result

    def timeline(
        self, audio: AudioInput, sample_rate: int | None = None, events: Events | None = None
    ) -> Timeline:
        """Split `audio` of any length at its pauses, and predict an emotion for each span.

        The arguments are those of `recognize`.

        Raises:
            InputError: `audio` or `events` is invalid.
        """
        known_events, notes = self._parse_events(events, audio)
        voice = VoiceActivityDetector()
        blocks = voice.process_blocks(iterate_audio_blocks(audio, sample_rate))
        if known_events is None and self._detector:
            known_events = self._detector.detect_blocks(blocks).events
        else:
            for _ in blocks:
                pass
        check_times(Clip(Path(), events=known_events), voice.duration)
        durations = voice.duration, self._typical_seconds, self._long_seconds
        spans = choose_spans(voice.probabilities, known_events or (), *durations)
        signals = iterate_span_signals(spans, iterate_audio_blocks(audio, sample_rate))
        results = list(self._predict_spans(signals, known_events, notes))
        return Timeline(results, known_events, voice.duration)

    def require_detector(self) -> None:
        """Raise `InputError` unless the model was trained on detected events.

        A model that was trained on annotations is not calibrated for the detector's errors.
        """
        if not self._detector:
            raise InputError(f"this model does not detect events. {_format_events_advice()}")

    def _parse_events(
        self, events: Events | None, audio: AudioInput
    ) -> tuple[tuple[Event, ...] | None, list[str]]:
        """Return the user's `events`, or None if there are none, and the notes on their source."""
        if events == DETECTED:
            self.require_detector()
        if events is None or events == DETECTED:
            return None, []
        mismatch_note = (
            "The model was trained on detected events, but used the given events instead, so its "
            f"scores and calibration may not apply. Omit {format_option('events')} to detect them."
        )
        notes = [mismatch_note] if self._detector else []
        return parse_user_events(events, audio, self.annotation_options), notes

    def _predict_spans(
        self,
        signals: Iterable[tuple[float, np.ndarray]],
        events: tuple[Event, ...] | None,
        notes: list[str],
    ) -> Iterator[Result]:
        """Yield a result for each (start in seconds, samples) pair in `signals`."""
        for start, signal in signals:
            end = round(start + len(signal) / SAMPLE_RATE, 6)
            cropped = crop_events(events, start, end)
            result = self._predict(Recording(signal, cropped), notes)
            shifted = cropped and tuple(
                Event(e.start + start, e.end + start, e.kind) for e in cropped
            )
            yield replace(result, events=shifted, start=start, end=end)

    def _predict(self, recording: Recording, notes: list[str]) -> Result:
        """Run the channels and the network on `recording`. Its notes begin with `notes`."""
        recording, trained = replace(recording, kinds=self._kinds), self._trained_channels
        inputs = {name: channel.compute_input(recording) for name, channel in trained.items()}
        abstaining = [name for name, values in inputs.items() if values is None]
        notes = notes + [
            f"The {n} channel abstained: {trained[n].abstention_reason}." for n in abstaining
        ]
        if abstaining and recording.events is None:
            notes.append(_format_events_advice())
        channels, fused = dict.fromkeys(self.channels, ChannelResult(None, 0.0)), {}
        if len(abstaining) < len(inputs):
            arrays = [trained[n].inactive_input if v is None else v for n, v in inputs.items()]
            fused_row, channel_rows, weights = (output[0] for output in self._network(*arrays))
            fused = self._map_labels(fused_row)
            for name, row, weight in zip(inputs, channel_rows, weights.tolist(), strict=True):
                if name not in abstaining:
                    channels[name] = ChannelResult(self._map_labels(row), round(weight, DECIMALS))
        emotion = max(fused, key=fused.__getitem__, default=None)
        return Result(emotion, fused, channels, recording.events, 0.0, recording.duration, notes)

    def _map_labels(self, probabilities: np.ndarray) -> dict[str, float]:
        pairs = zip(self.labels, probabilities.tolist(), strict=True)
        return {label: round(probability, DECIMALS) for label, probability in pairs}


def _format_events_advice() -> str:
    return (
        f"The model was trained on annotated events. Give them with {format_option('events')}; "
        "parafuse detect drafts them for you to correct. To have the detector find them, fit with "
        f"{format_option('data.events', DETECTED)}."
    )
