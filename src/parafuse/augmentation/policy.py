"""`data.augmentation`: the probability of each effect, and the ranges of its parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from parafuse.data.recording import MIN_SECONDS, Recording
from parafuse.errors import ConfigError

AUGMENTATION_VERSION = 1  # part of cache keys; increment it when `apply` gives other values
EFFECTS = (
    "pitch", "formant", "speed", "reverb", "noise", "equalization", "telephone", "spec_augment",
    "gain",
)  # fmt: skip
# The inclusive limits of each field, or of both ends of a range.
LIMITS = dict.fromkeys(EFFECTS, (0.0, 1.0)) | {
    "pitch_semitones": (-12, 12),
    "formant_factor": (0.5, 2),
    "speed_factor": (0.5, 2),
    "reverb_seconds": (0.01, 5),
    "reverb_direct_db": (-20, 60),
    "noise_snr_db": (-20, 100),
    "equalization_db": (-24, 24),
    "time_mask_fraction": (0, 0.25),
    "frequency_mask_fraction": (0, 0.25),
    "gain_db": (-60, 60),
}
MASKS_PER_AXIS = 2

Range = tuple[float, float]


@dataclass(frozen=True)
class Augmentation:
    """Applies each effect independently, with its probability, in the order of the fields.

    An effect's parameters are drawn uniformly from (minimum, maximum) ranges.

    Attributes:
        pitch: The probability of shifting F0, which keeps the formants and the duration.
        formant: Of scaling the formant frequencies, which keeps F0 and the duration.
        speed: Of resampling, which scales the tempo, F0 and the formants together.
        reverb: Of convolving with a simulated room impulse response.
        noise: Of adding stationary noise, whose colour is between white and brown.
        equalization: Of applying a smooth random frequency response.
        telephone: Of limiting the band to 300-3400 Hz.
        spec_augment: Of masking two intervals and two frequency bands.
        gain: Of scaling the amplitude.
        pitch_semitones: The shift of F0.
        formant_factor: Above 1 simulates a shorter vocal tract.
        speed_factor: Above 1 is faster.
        reverb_seconds: The time in which the reverberation decays by 60 dB.
        reverb_direct_db: The ratio of direct to reverberant energy.
        noise_snr_db: The signal-to-noise ratio, over the whole recording.
        equalization_db: The gain at each of `effects.EQUALIZER_FREQUENCIES`.
        time_mask_fraction: The length of a masked interval, as a fraction of the duration.
        frequency_mask_fraction: The width of a masked band, as a fraction of the mel scale.
        gain_db: The change of level.

    Raises:
        ConfigError: A value has the wrong type, or is outside its `LIMITS`.
    """

    pitch: float = 0.0
    formant: float = 0.0
    speed: float = 0.0
    reverb: float = 0.0
    noise: float = 0.0
    equalization: float = 0.0
    telephone: float = 0.0
    spec_augment: float = 0.0
    gain: float = 0.0
    pitch_semitones: Range = (-3.0, 3.0)
    formant_factor: Range = (0.88, 1.14)
    speed_factor: Range = (0.9, 1.1)
    reverb_seconds: Range = (0.1, 0.7)
    reverb_direct_db: Range = (0.0, 15.0)
    noise_snr_db: Range = (10.0, 40.0)
    equalization_db: Range = (-6.0, 6.0)
    time_mask_fraction: Range = (0.0, 0.05)
    frequency_mask_fraction: Range = (0.0, 0.1)
    gain_db: Range = (-10.0, 10.0)

    def __post_init__(self) -> None:
        for item in fields(self):
            object.__setattr__(self, item.name, _parse_value(item.name, getattr(self, item.name)))

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Augmentation:
        """Construct from `data.augmentation`. A missing or None value gets the default."""
        if unknown := [key for key in values if key not in LIMITS]:
            raise ConfigError(
                f"data.augmentation has the unknown key {unknown[0]!r}; the keys are "
                f"{', '.join(LIMITS)}"
            )
        given = {key: value for key, value in values.items() if value is not None}
        augmentation = cls(**given)
        for key in given.keys() - EFFECTS:
            effect = "spec_augment" if "_mask_" in key else key.partition("_")[0]
            if effect not in given:
                raise ConfigError(
                    f"data.augmentation.{key} has no effect without the probability {effect}"
                )
        return augmentation

    @property
    def is_enabled(self) -> bool:
        """Whether any effect has a probability above 0."""
        return any(getattr(self, name) for name in EFFECTS)

    def apply(self, recording: Recording, rng: np.random.Generator) -> Recording:
        """Return an augmented float32 copy of `recording`, determined by the state of `rng`.

        Event times follow a change of speed. A signal that would exceed full scale is scaled
        down, not clipped. If no effect is drawn, the result is `recording` itself.
        """
        draws = zip(EFFECTS, rng.random(len(EFFECTS)), strict=True)
        selected = {name for name, draw in draws if draw < getattr(self, name)}
        if not (selected and len(recording.signal)):
            return recording
        from parafuse.augmentation import effects, voice  # importing SciPy takes a second

        signal = np.asarray(recording.signal, np.float32)
        if selected & {"pitch", "formant"}:
            semitones = rng.uniform(*self.pitch_semitones) if "pitch" in selected else 0.0
            factor = rng.uniform(*self.formant_factor) if "formant" in selected else 1.0
            signal = voice.shift_voice(signal, semitones, factor)
        if "speed" in selected:
            max_factor = max(recording.duration / MIN_SECONDS, 1.0)  # feature sets need this much
            factor = min(rng.uniform(*self.speed_factor), max_factor)
            recording = effects.change_speed(replace(recording, signal=signal), factor)
            signal = recording.signal
        if "reverb" in selected:
            seconds, db = rng.uniform(*self.reverb_seconds), rng.uniform(*self.reverb_direct_db)
            signal = effects.add_reverberation(signal, seconds, db, rng)
        if "noise" in selected:
            snr_db, exponent = rng.uniform(*self.noise_snr_db), rng.uniform(0, 2)
            signal = effects.add_noise(signal, snr_db, rng, exponent)
        if "equalization" in selected:
            gains_db = rng.uniform(*self.equalization_db, len(effects.EQUALIZER_FREQUENCIES))
            signal = effects.equalize(signal, gains_db)
        if "telephone" in selected:
            signal = effects.limit_band(signal)
        if "spec_augment" in selected:
            intervals = _draw_masks(self.time_mask_fraction, rng)
            bands = _draw_masks(self.frequency_mask_fraction, rng)
            signal = effects.mask_spectrogram(signal, intervals, bands)
        if "gain" in selected:
            signal = effects.apply_gain(signal, rng.uniform(*self.gain_db))
        return replace(recording, signal=effects.limit_peak(signal))


def _draw_masks(width_range: Range, rng: np.random.Generator) -> list[Range]:
    """Return `MASKS_PER_AXIS` (start, end) pairs between 0 and 1."""
    widths = rng.uniform(*width_range, MASKS_PER_AXIS)
    starts = rng.uniform(0, 1 - widths)
    return list(zip(starts, starts + widths, strict=True))


def _parse_value(name: str, value: Any) -> float | Range:
    """Return the field `name` as floats. A single number is a range that has only that value."""
    minimum, maximum = LIMITS[name]
    is_pair = name not in EFFECTS and isinstance(value, list | tuple) and len(value) == 2
    start, end = value if is_pair else (value, value)
    are_numbers = all(isinstance(v, int | float) and not isinstance(v, bool) for v in (start, end))
    if not (are_numbers and minimum <= start <= end <= maximum):
        expected = "a probability" if name in EFFECTS else "[minimum, maximum] or one number,"
        raise ConfigError(
            f"data.augmentation.{name} must be {expected} from {minimum:g} to {maximum:g}, "
            f"got {value!r}"
        )
    return float(start) if name in EFFECTS else (float(start), float(end))
