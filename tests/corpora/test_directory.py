"""Directories of audio files, and labels in paths."""

import pytest

from parafuse.corpora.options import CorpusOptions
from parafuse.corpora.path_patterns import PathPattern
from parafuse.corpora.registry import read_corpus
from parafuse.errors import ConfigError, ErrorCollector, InputError
from parafuse.samples import Event

from helpers import write_audio, write_text, write_workbook


def get_labels(samples):
    return sorted((sample.emotion, sample.speaker) for sample in samples)


def test_emotion_directories_below_splits(create_files, read_samples):
    root = create_files("train/Joy/ann_1.WAV", "train/Joy/._ann_1.WAV", "test/joy/x/bo_1.flac")
    write_text(root / "train/Joy/ann_1.txt", "0\t1\tlaugh")
    write_text(root / "test/joy/x/bo_1.txt", "they laugh at us")
    samples = read_samples(root, speaker_pattern="^([a-z]+)_")
    assert [(s.emotion, s.speaker, s.split, s.clips[0].events) for s in samples] == [
        ("joy", "bo", "test", None),
        ("joy", "ann", "train", (Event(0, 1, "laugh"),)),
    ]
    assert samples[0].corpus == root.name


def test_workbooks_and_headed_text_files_are_annotations(create_files, read_samples):
    root = create_files("sad/a.wav", "sad/b.wav")
    write_workbook(root / "sad/a.xlsx", [("start", "end", "label"), (0, 1, "sob")])
    write_text(root / "sad/b.txt", "start\tend\tlabel\n1\t2\tsigh\n")
    events = [sample.clips[0].events for sample in read_samples(root)]
    assert events == [(Event(0, 1, "sob"),), (Event(1, 2, "sigh"),)]


@pytest.mark.parametrize(
    ("template", "emotions"),
    [
        ("{speaker}/{emotion}/{speaker}_00{take}.wav", ("Angry", "Happy")),  # ESD
        ("{speaker}/{emotion}/train/{speaker}_00{take}.wav", ("Angry", "Happy")),
        ("{speaker}_{emotion}/{speaker}_word{take}_{emotion}.wav", ("angry", "pleasant_surprise")),
        ("{speaker}/{emotion}0{take}.wav", ("a", "sa")),  # SAVEE
        ("{speaker}_{emotion}_{take}.wav", ("anger", "sadness")),
        ("audio/{emotion}-{speaker}-{take}.flac", ("anger", "sadness")),
    ],
)
def test_the_suggested_pattern_reads_a_layout(create_files, follow_suggestions, template, emotions):
    expected = [(e, speaker) for e in emotions for speaker in ("DC", "JE") for _ in range(2)]
    names = [template.format(emotion=e, speaker=s, take=i) for i, (e, s) in enumerate(expected)]
    assert get_labels(follow_suggestions(create_files(*names))) == expected


@pytest.mark.parametrize(
    "names", [("ann", "bo"), ("joy", "bo"), ("01", "02"), ("1_sad", "2_sad"), ("ann_sad", "bo_joy")]
)
def test_directories_that_may_be_speakers_need_a_pattern(create_files, read_samples, names):
    root = create_files(*(f"{name}/x.wav" for name in names))
    with pytest.raises(InputError, match=r"speaker.*path_pattern='\{emotion\}/\*\*'"):
        read_samples(root)
    assert {s.emotion for s in read_samples(root, path_pattern="{emotion}/**")} == set(names)


@pytest.mark.parametrize(
    "names", [("happy", "very_happy", "not_happy"), ("01_ang", "02_neu"), ("生气", "开心")]
)
def test_directories_with_emotion_names_need_no_option(create_files, read_samples, names):
    root = create_files(*(f"{name}/x.wav" for name in names))
    assert {sample.emotion for sample in read_samples(root)} == set(names)


def test_any_name_is_an_emotion_if_speakers_cross_the_directories(create_files, read_samples):
    root = create_files("c1/ann_1.wav", "c2/ann_2.wav", "c1/bo_1.wav", "c2/bo_2.wav")
    assert get_labels(read_samples(root, speaker_pattern="^([^_]+)_"))[0] == ("c1", "ann")
    with pytest.raises(InputError, match="may be speakers"):
        read_samples(root, speaker_pattern=r"^(c\d)/")


def test_splits_below_the_emotions_are_not_dropped(create_files, follow_suggestions):
    names = [f"{e}/{split}/1.wav" for e in ("sad", "angry") for split in ("train", "test")]
    samples = follow_suggestions(create_files(*names))
    assert [(s.emotion, s.split) for s in samples[:2]] == [("angry", "test"), ("angry", "train")]


def test_a_known_corpus_is_suggested_by_its_file_names(create_files, read_samples):
    root = create_files("Actor_01/03-01-05-01-01-01-01.wav", "Actor_02/03-01-05-01-01-01-02.wav")
    with pytest.raises(InputError, match=f"use ravdess:{root}"):
        read_samples(root)


@pytest.mark.parametrize(
    ("pattern", "path", "expected"),
    [
        ("{speaker}_{emotion}_*.wav", "x/ann_sad_1_b.WAV", {"speaker": "ann", "emotion": "sad"}),
        ("{speaker}_{emotion}", "ann_very_sad.wav", {"speaker": "ann", "emotion": "very_sad"}),
        ("{speaker:2}???{emotion:1}*", "03a01Fa.wav", {"speaker": "03", "emotion": "F"}),
        ("{emotion}/*", "sad/ann/1.wav", None),
        ("**/{emotion}/*", "a/b/sad/1.wav", {"emotion": "sad"}),
        ("{speaker}/{speaker}_*", "ann/bo_1.wav", None),
        ("(a)+{emotion}", "(a)+sad.wav", {"emotion": "sad"}),
    ],
)
def test_path_pattern_syntax(pattern, path, expected):
    assert PathPattern(pattern).match(path) == expected


@pytest.mark.parametrize("pattern", ["*.wav", "{speaker", "{}_{emotion}", "[z-a]{emotion}"])
def test_a_malformed_pattern_is_rejected(pattern):
    with pytest.raises(ConfigError, match="path_pattern"):
        CorpusOptions(path_pattern=pattern).validate()


def test_other_fields_of_a_pattern_are_metadata(create_files, read_samples):
    (sample,) = read_samples(create_files("f_3_sad.wav"), path_pattern="{sex}_{fold}_{emotion}")
    assert (sample.emotion, sample.fold, sample.metadata) == ("sad", "3", {"sex": "f"})


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("sad/b.raw", "b.raw: not an audio file"),
        ("sad/b.TextGrid", "b.TextGrid: no audio file beside it"),
        ("labels/a.csv", "a.csv: no audio file beside it"),
        ("b.wav", "b.wav: it is in no emotion's directory"),
    ],
)
def test_a_file_that_would_be_skipped_is_an_error(create_files, read_samples, name, cause):
    with pytest.raises(InputError, match=cause):
        read_samples(create_files("sad/a.wav", name))


def test_an_unread_event_table_is_an_error(create_files, read_samples):
    root = create_files("sad/a.wav")
    write_text(root / "events.tsv", "filename\tonset\toffset\tevent_label\na.wav\t0\t1\tsob\n")
    with pytest.raises(InputError, match=r"events\.tsv: .* a manifest's events column"):
        read_samples(root)


def test_a_file_that_the_pattern_does_not_match_is_an_error(create_files, read_samples):
    with pytest.raises(InputError, match=r"does not match b_sad\.mp3"):
        read_samples(create_files("a_sad.wav", "b_sad.mp3"), path_pattern="*_{emotion}.wav")


def test_audio_with_an_unknown_suffix_is_read_and_documents_are_noted(create_files):
    root = create_files("sad/a.wav", "sad/a.pk", "README", "sad/Thumbs.db")
    write_audio(root / "sad/b.rec", format="WAV")
    corpus = read_corpus(str(root), errors := ErrorCollector())
    assert ([s.id for s in corpus.samples], errors.messages) == (["sad/a.wav", "sad/b.rec"], [])
    assert corpus.notes == ["Files that are not read: README, sad/a.pk."]


@pytest.mark.parametrize("pattern", ["^([^_]+)_", "([^_]+)_", "^([^_/]+)_"])
@pytest.mark.parametrize("other_file", ["very_sad/bo_1.wav", "very_sad/bo-1.wav"])
def test_a_file_name_pattern_does_not_match_a_directory(
    create_files, read_samples, pattern, other_file
):
    root = create_files("very_happy/ann-2.wav", other_file)
    with pytest.raises(InputError, match=r"finds no speaker in .*very_happy/ann-2\.wav"):
        read_samples(root, speaker_pattern=pattern)


def test_a_file_name_pattern_does_not_match_a_manifests_directory(tmp_path, read_samples):
    manifest = write_text(tmp_path / "m.csv", "path,emotion\nday_1/ann-2.wav,sad\n")
    with pytest.raises(InputError, match="finds no speaker"):
        read_samples(manifest, speaker_pattern="^([^_]+)_")


@pytest.mark.parametrize("pattern", [r"Actor_(\d+)", r"^[^/]+/Actor_([^/]+)/", r"_(\d+)/"])
def test_a_directory_pattern_finds_the_speaker(create_files, read_samples, pattern):
    root = create_files("sad/Actor_01/a.wav", "sad/Actor_02/a.wav")
    assert [s.speaker for s in read_samples(root, speaker_pattern=pattern)] == ["01", "02"]


@pytest.mark.parametrize(
    ("prefixes", "expected"),
    [
        (("F_01_ann", "F_02_bea", "M_01_cy", "M_02_dan"), {"ann", "bea", "cy", "dan"}),  # SUBESCO
        (("female/01", "female/02", "male/03", "male/04"), {"01", "02", "03", "04"}),
        (("female/01", "female/02", "male/01", "male/02"), {""}),
    ],
)
def test_a_gender_is_not_suggested_as_the_speaker(
    create_files, follow_suggestions, prefixes, expected
):
    names = [f"{prefix}_{emotion}.wav" for prefix in prefixes for emotion in ("angry", "sad")]
    assert {sample.speaker for sample in follow_suggestions(create_files(*names))} == expected


def test_the_error_for_unknown_codes_mentions_file_names(create_files, read_samples):
    with pytest.raises(InputError, match="If file names such as F01A01 have the labels"):
        read_samples(create_files("female/F01A01.wav", "male/M01S02.wav"))


def test_a_backup_of_an_annotation_file_is_not_an_error(create_files, read_samples):
    root = create_files("sad/a.wav", "sad/a.txt", "sad/a.txt.001")
    assert [sample.id for sample in read_samples(root)] == ["sad/a.wav"]
