from pathlib import Path

import numpy as np
import pytest

from parafuse.data.annotation_coverage import does_annotation_reveal_emotion
from parafuse.samples import Clip, Sample


def create_samples(speakers, emotions, flags):
    return [
        Sample(str(index), (Clip(Path(), events=() if flag else None),), str(emotion), str(speaker))
        for index, (speaker, emotion, flag) in enumerate(
            zip(speakers, emotions, flags, strict=True)
        )
    ]


@pytest.mark.parametrize("speakers", [np.arange(24) // 6, np.arange(24), [""] * 24])
def test_one_emotion_and_one_other_clip_is_a_leak(speakers):
    emotions = np.arange(24) % 2
    flags = (emotions == 0) | (np.arange(24) == 1)
    assert does_annotation_reveal_emotion(create_samples(speakers, emotions, flags))


def test_unequal_rates_are_a_leak():
    rng = np.random.default_rng(0)
    emotions = rng.integers(4, size=400)
    flags = rng.random(400) < np.where(emotions == 0, 0.8, 0.5)
    assert does_annotation_reveal_emotion(create_samples(np.arange(400) % 10, emotions, flags))


def test_one_annotated_emotion_is_a_leak_even_if_each_speaker_has_one_emotion():
    speakers = np.arange(40) % 4
    assert does_annotation_reveal_emotion(create_samples(speakers, speakers % 2, speakers % 2))


@pytest.mark.parametrize("flag", [False, True])
def test_uniform_annotation_is_no_leak(flag):
    assert not does_annotation_reveal_emotion(create_samples("aabb", "xyxy", [flag] * 4))


@pytest.mark.parametrize("unit", ["sample", "speaker"])
def test_annotation_at_random_rarely_raises_an_alarm(unit):
    """Each speaker prefers some emotions, so a test that ignored speakers would nearly always."""
    rng, speakers, alarm_count = np.random.default_rng(0), np.arange(240) // 20, 0
    for _ in range(100):
        emotions = np.concatenate(
            [rng.choice(4, 20, p=rng.dirichlet([0.5] * 4)) for _ in range(12)]
        )
        flags = rng.random(240) < 0.4 if unit == "sample" else (rng.random(12) < 0.5)[speakers]
        alarm_count += does_annotation_reveal_emotion(create_samples(speakers, emotions, flags))
    assert alarm_count <= 2
