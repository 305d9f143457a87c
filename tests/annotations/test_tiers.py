import pytest

from parafuse.annotations import read_events
from parafuse.annotations.tiers import IgnoredLabels
from parafuse.errors import InputError

from annotation_files import format_eaf, format_short_textgrid
from helpers import write_text

SENTENCE = ["they", "laugh", "at", "us"]


@pytest.fixture(
    params=[("e.TextGrid", format_short_textgrid), ("e.eaf", format_eaf)], ids=["textgrid", "eaf"]
)
def read_kinds(request, tmp_path):
    name, write = request.param

    def read_kinds(labels_by_tier, **options):
        tiers = {t: [(n, n + 1, x) for n, x in enumerate(xs)] for t, xs in labels_by_tier.items()}
        return [e.kind for e in read_events(write_text(tmp_path / name, write(tiers)), **options)]

    return read_kinds


@pytest.mark.parametrize("name", ["words", "Mary", "ORT-MAU", "A transcript"])
def test_a_spoken_laugh_is_no_event_and_is_counted(read_kinds, name):
    ignored = IgnoredLabels()
    assert read_kinds({name: SENTENCE, "events": ["sigh"]}, ignored=ignored) == ["sigh"]
    assert (ignored.on_other_tiers, ignored.tiers) == ({"laugh": 1}, {name})


def test_a_transcript_alone_gives_only_its_bracketed_sounds(read_kinds):
    assert read_kinds({"words": [*SENTENCE, "[sigh]"]}) == ["sigh"]


def test_a_sound_on_both_tiers_counts_once(read_kinds):
    assert read_kinds({"words": [*SENTENCE, "[sigh]"], "nonverbal": ["sigh"]}) == ["sigh"]


def test_a_tier_of_sounds_is_detected_whatever_its_name(read_kinds):
    assert read_kinds({"Mary": ["laugh", "cough", "sigh"]}) == ["laugh", "sigh"]


@pytest.mark.parametrize("tiers", [{"Mary": SENTENCE}, {"words": ["laugh"]}])
def test_ambiguous_tier_is_rejected_until_tiers_are_chosen(read_kinds, tiers):
    with pytest.raises(InputError, match=r"may be a spoken word.*tiers=\["):
        read_kinds(tiers)
    assert read_kinds(tiers, tiers=list(tiers)) == ["laugh"]


def test_tiers_are_chosen_by_pattern(read_kinds):
    tiers = {"NV Ann": ["sob"], "NV Bo": ["", "sigh"], "audience": ["laugh"]}
    assert read_kinds(tiers, tiers=["nv *"]) == ["sob", "sigh"]
    with pytest.raises(InputError, match="no tier is named 'x'; it has 'NV Ann'"):
        read_kinds(tiers, tiers=["x"])
