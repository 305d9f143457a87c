from dataclasses import replace

import pytest

from parafuse.corpora.labels import normalize_fold_name
from parafuse.data.options import DataOptions
from parafuse.data.protocols import make_splits, select_external_samples
from parafuse.data.splits import select_split
from parafuse.data.validation import ValidatedCorpus
from parafuse.errors import InputError
from parafuse.samples import Sample


def create_samples(speaker_count, emotions="abc"):
    return [
        Sample(f"{speaker}-{take}", (), emotions[take % len(emotions)], f"s{speaker}")
        for speaker in range(speaker_count)
        for take in range(10)
    ]


def split_samples(samples, seeds=(), **options):
    return make_splits(ValidatedCorpus(samples, {}, [], []), DataOptions(**options), seeds)


def get_ids(samples):
    return {sample.id for sample in samples}


def get_speakers(samples):
    return {sample.speaker for sample in samples}


@pytest.mark.parametrize(("speaker_count", "fold_count"), [(3, 3), (12, 12), (13, 5)])
def test_folds_keep_speakers_apart_and_test_each_sample_once(speaker_count, fold_count):
    splits = split_samples(samples := create_samples(speaker_count))
    assert len(splits) == fold_count
    for split in splits:
        assert not get_speakers(split.train) & get_speakers(split.test)
        assert get_ids(split.train + split.test) == get_ids(samples)
    assert sorted(s.id for split in splits for s in split.test) == sorted(get_ids(samples))
    with pytest.raises(InputError, match="there is no fold"):
        select_split(splits, str(fold_count + 1))


def test_split_column_takes_precedence_unless_folds_are_requested():
    parts = {"s0": "train", "s1": "val", "s2": "test"}
    samples = [replace(s, split=parts[s.speaker], fold=s.speaker) for s in create_samples(3)]
    (split,) = split_samples(samples)
    assert [*map(get_speakers, (split.train, split.val, split.test))] == [{s} for s in parts]
    assert "not its fold column" in split.notes[0]
    for options in ({"fold": "s1"}, {"protocol": "folds"}):
        assert [split.fold for split in split_samples(samples, **options)] == list(parts)


def test_random_splits_are_seven_to_three_and_follow_the_seed():
    first, second = split_samples(create_samples(10), (0, 1), protocol="random")
    assert (len(first.train), len(first.test)) == (70, 30)
    assert get_ids(first.test) != get_ids(second.test)
    assert split_samples(create_samples(10), protocol="random", seed=1) == [second]


@pytest.mark.parametrize("protocol", ["speakers", "random"])
def test_no_split_depends_on_labels_or_row_order(protocol):
    samples = create_samples(15)
    changed = [replace(sample, emotion=sample.id) for sample in reversed(samples)]
    first, second = (split_samples(rows, protocol=protocol)[0] for rows in (samples, changed))
    assert get_ids(first.test) == get_ids(second.test)


def test_fold_is_rejected_with_the_random_protocol():
    with pytest.raises(InputError, match="does not apply"):
        split_samples(create_samples(3), protocol="random", fold="1")


def test_retyped_fold_numbers_name_one_fold():
    assert {normalize_fold_name(value) for value in (1, "1", "01", "1.0")} == {"1"}
    assert (normalize_fold_name(0), normalize_fold_name(None)) == ("0", "")


def test_second_corpus_is_scored_on_the_shared_emotions():
    split = select_external_samples(create_samples(1, "Abd"), "", [*"abc"])
    assert [sample.emotion for sample in split.test] == [*"abababa"]
    assert split.notes[0].startswith("3 test samples are left out")
    with pytest.raises(InputError, match="share no emotion"):
        select_external_samples(create_samples(1, "xy"), "", [*"abc"])
