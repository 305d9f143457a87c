import pytest

from parafuse.data.splits import shuffle_samples, split_randomly
from parafuse.errors import InputError
from parafuse.samples import Sample

SAMPLES = [Sample(f"{index:02}", ()) for index in range(40)]


def test_without_copies_the_test_part_is_the_start_of_the_shuffle():
    for seed in range(5):
        assert set(split_randomly(SAMPLES, seed).test) == set(shuffle_samples(SAMPLES, seed)[:12])


def test_copies_stay_on_one_side_and_are_tested_about_as_often_as_other_samples():
    group, tested_count = ["03", "17", "20", "31"], 0
    for seed in range(200):
        test_ids = {sample.id for sample in split_randomly(SAMPLES, seed, [group]).test}
        assert len(test_ids) == 12
        assert test_ids.issuperset(group) or test_ids.isdisjoint(group)
        tested_count += group[0] in test_ids
    assert 35 < tested_count < 75


def test_samples_that_all_share_audio_cannot_be_split():
    with pytest.raises(InputError, match="no random split is possible"):
        split_randomly(SAMPLES, 0, [[sample.id for sample in SAMPLES]])
