"""The readers of corpora that are not available here, on miniature copies of their layouts."""

import pytest

from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.registry import read_corpus
from parafuse.errors import ErrorCollector, InputError
from parafuse.samples import Event

from helpers import write_text, write_workbook

NNIME = [
    ("angry_04_A_010", "Speech", "生氣", "生氣", "中性"),
    ("angry_04_B_002", "Speech", "中性", "驚訝"),
    ("angry_04_A_003", "Others"),
    ("angry_04_B_004", "Audien_Laugh"),
    ("sad_22_A_001", "Speech", "傷心"),
    ("sad_22_A_002", "Sobbing"),
    ("happy_01_B_001", "Laugh"),
    ("happy_01_B_002", "Speech", "快樂"),
]
EVALUATION = """% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]

[6.2901 - 8.2357]\tSes01F_impro01_F000\tneu\t[2.5000, 2.5000, 2.5000]
C-E2:\tNeutral;\t()
[9.0 - 11.0]\tSes01F_impro01_M000\texc\t[4.0, 4.0, 4.0]
[12.0 - 13.0]\tSes01F_impro01_M001\tfru\t[2.0, 3.0, 3.0]
"""
ALIGNMENT = """\t SFrm  EFrm    SegAScr Word
\t    0    19    -700000 LAUGH
\t   20    54    -100000 ++LAUGHTER++
\t   55    79    -100000 ++BREATHING++
 Total score:    -900000
"""


def read_valid_corpus(source, **options):
    corpus = read_corpus(source, errors := ErrorCollector(), CorpusOptions(**options))
    assert errors.messages == []
    return corpus


@pytest.fixture
def nnime(tmp_path):
    for name, clip_type, *_ in NNIME:
        write_text(tmp_path / "Sentence Level" / clip_type / f"{name}.wav", name)
    header = ("Name", "Type", *(f"E{number}" for number in range(1, 7)))
    return lambda rows=NNIME: write_workbook(tmp_path / "Emotion.xlsx", [header, *rows]).parent


@pytest.fixture
def iemocap(tmp_path):
    session = tmp_path / "Session1"
    for turn in ("F000", "M000", "M001"):
        write_text(session / f"sentences/wav/Ses01F_impro01/Ses01F_impro01_{turn}.wav", turn)
    write_text(session / "dialog/wav/Ses01F_impro01.wav", "")
    write_text(session / "dialog/transcriptions/Ses01F_impro01.txt", "Ses01F_impro01_F000 [6-8]: a")
    write_text(session / "dialog/EmoEvaluation/Ses01F_impro01.txt", EVALUATION)
    write_text(session / "sentences/ForcedAlignment/x/Ses01F_impro01_M000.wdseg", ALIGNMENT)
    return f"iemocap:{tmp_path}"


def test_nnime_by_dialogue(nnime):
    samples = read_valid_corpus(f"nnime:{nnime()}").samples
    assert [(s.id, s.emotion, s.speaker, [c.kind for c in s.clips]) for s in samples] == [
        ("angry_04", "anger", "04+22", [None, "shout", None]),
        ("happy_01", "happiness", "01", ["laugh", None]),
        ("sad_22", "sadness", "04+22", [None, "sob"]),
    ]
    assert [clip.path.stem[-3:] for clip in samples[0].clips] == ["002", "003", "010"]


def test_nnime_by_utterance(nnime):
    corpus = read_valid_corpus(f"nnime_utterances:{nnime()}")
    assert [(s.id, s.emotion, [c.kind for c in s.clips]) for s in corpus.samples] == [
        ("angry_04_A_010", "anger", ["shout", None]),
        ("happy_01_B_002", "happiness", ["laugh", None]),
        ("sad_22_A_001", "sadness", [None, "sob"]),
    ]
    assert "Emotions dropped: no agreement (1)." in corpus.notes


def test_nnime_unknown_type_invalidates_its_dialogue(nnime):
    directory = nnime([*NNIME[:-1], ("happy_01_B_002", "Hum")])
    samples = read_corpus(f"nnime:{directory}", errors := ErrorCollector()).samples
    assert [sample.id for sample in samples] == ["angry_04", "sad_22"]
    assert "Emotion.xlsx: row 9" in errors.messages[0]


def test_iemocap_in_its_usual_four_classes(iemocap):
    corpus = read_valid_corpus(iemocap)
    assert [(s.emotion, s.speaker, s.fold, s.clips[0].events) for s in corpus.samples] == [
        ("neutral", "Ses01F", "1", None),
        ("happiness", "Ses01M", "1", (Event(0.2, 0.55, "laugh"),)),
    ]
    assert any("'++BREATHING++' (1)" in note for note in corpus.notes)


def test_iemocap_dialogue_partners_are_one_group(iemocap):
    samples = read_valid_corpus(iemocap).samples
    assert [(s.speaker, s.get_group(), s.corpus) for s in samples] == [
        ("Ses01F", "Ses01", "iemocap"),
        ("Ses01M", "Ses01", "iemocap"),
    ]


def test_iemocap_with_other_emotions_and_kinds(iemocap):
    emotions = {"excitement": "excitement", "frustration": "anger"}
    samples = read_valid_corpus(iemocap, emotions=emotions, kinds={"breath": None}).samples
    assert [sample.emotion for sample in samples] == ["neutral", "excitement", "anger"]
    assert samples[1].clips[0].events[1] == Event(0.55, 0.8, "breath")


def test_jvnv_infers_no_kind_from_the_emotion(tmp_path):
    write_text(tmp_path / "F1/happy/free/F1_happy_free_01.wav", "")
    write_text(tmp_path / "M2/anger/regular/M2_anger_regular_01.wav", "")
    write_text(tmp_path / "nv_label/F1/F1_happy_free_01.txt", "0.5 1.25 NV\n")
    samples = read_valid_corpus(f"jvnv:{tmp_path}").samples
    assert [(s.emotion, s.speaker, s.clips[0].events) for s in samples] == [
        ("happiness", "F1", (Event(0.5, 1.25, "unknown"),)),
        ("anger", "M2", None),
    ]
    assert (
        read_valid_corpus(f"jvnv:{tmp_path}", kinds={"nv": []}).samples[0].clips[0].events[0].kind
        == "nv"
    )


def test_cremad_reads_each_clip_once(tmp_path):
    for name in ("AudioWAV/1001_DFA_ANG_XX.wav", "AudioMP3/1001_DFA_ANG_XX.mp3"):
        write_text(tmp_path / name, name)
    corpus = read_valid_corpus(f"cremad:{tmp_path}")
    (sample,) = corpus.samples
    assert (sample.emotion, sample.speaker, sample.clips[0].path.suffix) == (
        "anger",
        "1001",
        ".wav",
    )
    assert corpus.notes == ["CREMA-D has 7442 clips, and 1 were found."]


def test_cremad_leaves_out_its_silent_file_with_a_note(tmp_path):
    for name in ("1076_MTI_SAD_XX.wav", "1076_MTI_ANG_XX.wav"):
        write_text(tmp_path / name, name)
    corpus = read_valid_corpus(f"cremad:{tmp_path}")
    assert [sample.id for sample in corpus.samples] == ["1076_MTI_ANG_XX"]
    assert "1076_MTI_SAD_XX is left out" in corpus.notes[-1]


@pytest.mark.parametrize("name", ["nnime", "iemocap", "jvnv", "cremad"])
def test_wrong_or_missing_directory_is_rejected(tmp_path, name):
    with pytest.raises(InputError, match="no audio files with names like"):
        read_valid_corpus(f"{name}:{tmp_path}")
    with pytest.raises(InputError, match=f"{name}:DIRECTORY"):
        read_valid_corpus(name)
