import pytest

from parafuse.annotations import Vocabulary
from parafuse.errors import InputError

LABELS = {
    "laugh": [
        "[LAUGHTER]",
        "Laugh.",
        "\uff4caugh",
        "【笑声】",
        "<laughing>",
        "++LAUGHTER++",
        "[laughter-that's]",
        "Chuckle, chortle",
        "Belly_laugh",
        "/m/07r660_",
        "Laugh 02",
    ],
    "sigh": [" Sighs ", "(sighed)", "&=sighs", "叹息声", "嘆氣"],
    "sob": [
        "crying",
        "cries",
        "sobbing",
        "*weeps*",
        "抽泣声",
        "Crying, sobbing",
        "Crying_and_sobbing",
        "Baby cry, infant cry",
        "/m/0463cq4",
    ],
    "shout": ["scream", "Yelling", "{shouts}", "叫喊声", "Children shouting", "/m/03qc9zr"],
    None: [
        "slaughter",
        "sight",
        "sober",
        "no laugh",
        "cough",
        "",
        "laughter-free",
        "whoops",
        "laugh, cough",
        "/m/09x0r",
        "7",
    ],
}


@pytest.mark.parametrize(("kind", "labels"), LABELS.items())
def test_labels_map_whatever_their_case_brackets_or_inflection(kind, labels):
    assert {label: Vocabulary().get_kind(label) for label in labels} == dict.fromkeys(labels, kind)


def test_kinds_and_labels_can_be_added():
    vocabulary = Vocabulary({"Cough": None, "breath": ["inhale"], "laugh": ["@"], "scream": []})
    assert vocabulary.kinds == ("laugh", "shout", "sigh", "sob", "breath", "cough", "scream")
    labels = ["[coughing]", "Inhales", "@", "screams", "yell"]
    assert [*map(vocabulary.get_kind, labels)] == ["cough", "breath", "laugh", "scream", "shout"]


@pytest.mark.parametrize("own", [{"a": ["x"], "b": ["X"]}, {"speech": []}, {"=sum": []}])
def test_kinds_that_are_ambiguous_are_rejected(own):
    with pytest.raises(InputError, match="cannot be"):
        Vocabulary(own)
