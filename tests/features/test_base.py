import numpy as np
import pytest

from parafuse.errors import InputError
from parafuse.features import IS09, Recording
from parafuse.features.base import get_abstention_reason, load_extractor, migrate_format_1_spec

from helpers import create_spec, create_tone

RECORDING = Recording(np.pad(create_tone(), 8000).astype("f"), ())


class Duration:
    def preprocessing(self):
        """Unrelated to `FeatureExtractor.preprocessing`."""

    def __call__(self, recording):
        return [recording.duration]


class BatchSize(Duration):
    weights = "digest"

    def __init__(self, version="1", dropped_count=0):
        self.version, self.dropped_count = version, dropped_count

    def many(self, recordings):
        return [[len(recordings)] for _ in recordings[self.dropped_count :]]


class ScaledIS09(IS09):
    def __init__(self, scale):
        super().__init__(trim=True)
        self.scale = scale

    def __call__(self, recording):
        return self.scale * super().__call__(recording)


class Wrapper:
    def __init__(self, inner):
        self.inner = inner

    def __call__(self, recording):
        return self.inner(recording)


def test_plain_class_gets_defaults():
    extractor = load_extractor(plain := create_spec(f"{__name__}.Duration"))
    assert extractor.many([RECORDING] * 2) == [[2], [2]]
    assert (extractor.is_batched, extractor.weights, extractor.config_digest) == (False, None, None)
    assert extractor.preprocessing == {}
    assert get_abstention_reason([extractor, extractor]) == "it has no features"
    assert extractor.export() == {"kind": "class", "spec": plain, "weights": None}


def test_optional_members_are_used():
    path = f"{__name__}.BatchSize"
    extractor = load_extractor(create_spec(path))
    assert extractor.is_batched
    assert extractor.many([RECORDING] * 3) == [[3]] * 3
    assert extractor.export()["weights"] == "digest"
    assert extractor.version != load_extractor(create_spec(path, version="2")).version


def test_invalid_feature_sets_are_rejected():
    with pytest.raises(InputError, match="not a feature set"):
        load_extractor(create_spec("argparse.Namespace"))
    with pytest.raises(InputError, match="1 results for 2 recordings"):
        load_extractor(create_spec(f"{__name__}.BatchSize", dropped_count=1)).many([RECORDING] * 2)
    with pytest.raises(InputError, match="trim must be true or false, got 'no'"):
        load_extractor(create_spec("parafuse.features.IS09", trim="no"))


@pytest.mark.parametrize(
    "stored_spec",
    [
        create_spec("parafuse.features.IS09", trim=True),
        create_spec("parafuse.features.is09.IS09", trim=True),
        create_spec(f"{__name__}.ScaledIS09", scale=1),
        create_spec(f"{__name__}.Wrapper", inner=create_spec("parafuse.features.IS09", trim=True)),
    ],
)
def test_format_1_spec_does_not_trim(stored_spec):
    untrimmed = IS09(trim=False)(RECORDING)
    assert not np.allclose(load_extractor(stored_spec).many([RECORDING])[0], untrimmed)
    (features,) = load_extractor(migrate_format_1_spec(stored_spec)).many([RECORDING])
    np.testing.assert_array_equal(features, untrimmed)
