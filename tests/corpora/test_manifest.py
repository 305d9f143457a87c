import openpyxl
import pytest

from parafuse.corpora.manifest import read_manifest
from parafuse.corpora.options import CorpusOptions
from parafuse.errors import ErrorCollector, InputError
from parafuse.samples import Event

from helpers import write_text, write_workbook


@pytest.fixture
def read_text_manifest(tmp_path):
    write_text(tmp_path / "e.csv", "start,end,label\n0,1,laugh\n1,2,cough\n")
    write_text(tmp_path / "none.csv", "start,end,label\n")

    def write_and_read(text, **options):
        errors = ErrorCollector()
        corpus = read_manifest(
            write_text(tmp_path / "m.csv", text), errors, CorpusOptions(), **options
        )
        return corpus, "\n".join(errors.messages)

    return write_and_read


@pytest.mark.parametrize(
    "name", ["plain.csv", "semicolon_bom.csv", "utf16.tsv", "gbk.csv", "sheet.xlsx"]
)
def test_each_fixture_gives_three_samples(shared, name):
    options = CorpusOptions(encoding="gbk" if name == "gbk.csv" else "utf-8")
    samples = read_manifest(shared / "fixtures/manifests" / name, ErrorCollector(), options).samples
    assert [(s.speaker, s.emotion) for s in samples] == [
        ("03", "happy"),
        ("3", "None"),
        ("NA", "高兴"),
    ]
    assert all(sample.clips[0].path.exists() for sample in samples)


def test_unknown_events_differ_from_none(read_text_manifest):
    corpus, _ = read_text_manifest(
        "path,emotion,speaker,events\na,x,s,e.csv\nb,x,s,none.csv\nc,x,s,\n"
    )
    assert [s.clips[0].events for s in corpus.samples] == [(Event(0, 1, "laugh"),), (), None]
    assert corpus.notes == ["Event labels that name no kind, and are left out: 'cough' (1)."]


def test_rows_that_share_an_id_are_one_sample(read_text_manifest, tmp_path):
    corpus, _ = read_text_manifest(
        "id,path,emotion,speaker,kind\n1,w\\a,x,s,\n2,b,y,s,\n1,c,x,s,Laughter\n"
    )
    first, second = corpus.samples
    assert [(c.path, c.kind) for c in first.clips] == [
        (tmp_path / "w/a", None),
        (tmp_path / "c", "laugh"),
    ]
    assert second.clips[0].events == ()


def test_parts_of_one_file_are_samples_of_their_own(read_text_manifest):
    corpus, _ = read_text_manifest("path;emotion;speaker;start;end\na;x;s;0;1,5\na;y;s;1,5;\n")
    assert [(s.clips[0].start, s.clips[0].end) for s in corpus.samples] == [(0, 1.5), (1.5, None)]


def test_case_and_spaces_make_no_new_emotion_or_speaker(read_text_manifest):
    corpus, _ = read_text_manifest(
        "path,emotion,speaker\na,very sad,Ann\nb,Very  Sad ,ann\nc,very sad,Ann\n"
    )
    assert {(sample.emotion, sample.speaker) for sample in corpus.samples} == {("very sad", "Ann")}


def test_an_unused_column_is_reported(read_text_manifest):
    assert (
        "not used: flod" in read_text_manifest("path,emotion,speaker,flod\na,x,s,1\n")[0].notes[0]
    )


def test_new_recordings_need_only_a_path(read_text_manifest):
    corpus, errors = read_text_manifest("path\na.wav\n", labelled=False)
    assert ([sample.id for sample in corpus.samples], errors) == (["a.wav"], "")


@pytest.mark.parametrize(
    ("columns", "rows", "cause"),
    [
        ("", "a,,s", "row 2: no emotion is given"),
        ("", "a,x,s\n./a,x,s", "row 3: a lists the same audio twice"),
        ("", "a,#N/A,s", "a spreadsheet's error"),
        ("", "a,x,nan", "stands for a missing value"),
        (",id", "a,x,s,1\nb,y,s,1", "row 3: the rows of 1 differ in emotion"),
        (",fold", "a,x,s,1\nb,x,s,", "row 3: no fold is given"),
        (",split", "a,x,s,tset", "row 2: split is 'tset'"),
        (",kind", "a,x,s,burp", "row 2: kind is 'burp'"),
        (",start,end", "a,x,s,2,1", "row 2: end (1 s) is not after"),
        (",events", "a,x,s,gone.csv", "gone.csv: no such file"),
        (",events,kind", "a,x,s,e.csv,sob", "never both"),
        (",id,events", "a,x,s,1,e.csv\nb,x,s,1,", "only some rows of 1 have events"),
    ],
)
def test_an_invalid_row_is_reported_with_its_cause(read_text_manifest, columns, rows, cause):
    _, errors = read_text_manifest(f"path,emotion,speaker{columns}\n{rows}\n")
    assert "m.csv" in errors
    assert cause in errors


def test_a_columns_own_name_takes_precedence_over_its_synonyms(read_text_manifest):
    corpus, _ = read_text_manifest("File Name;Label;Emotion;Speaker_ID\na;3;joy;s\n")
    assert [(s.id, s.emotion, s.speaker) for s in corpus.samples] == [("a", "joy", "s")]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("path,emotion,speaker\n", "no rows"),
        ("path,label,class,speaker\na,x,y,s", "more than one column may be the emotion"),
        ("path,emotion,speaker,start (samples)\na,x,s,1", "times must be seconds"),
        ("path,emotion,speaker" + "\n" * 1_100_001, "too many rows"),
    ],
    ids=lambda value: value[:30],
)
def test_a_table_that_cannot_be_read_is_rejected(read_text_manifest, text, cause):
    with pytest.raises(InputError, match=f"m.csv: .*{cause}"):
        read_text_manifest(text)


def test_a_workbooks_numbers_are_read_as_it_shows_them(tmp_path):
    rows = [("path", "emotion", "speaker"), ("a", 1, 3), ("b", 1.0, 3)]
    book = openpyxl.load_workbook(path := write_workbook(tmp_path / "m.xlsx", rows))
    book.active["C2"].number_format = "00"
    book.create_sheet("Notes", 0).append(["about this corpus"])
    book.save(path)
    samples = read_manifest(path, ErrorCollector(), CorpusOptions()).samples
    assert [(sample.emotion, sample.speaker) for sample in samples] == [("1", "03"), ("1", "3")]
