import pytest

from parafuse.annotations import read_events
from parafuse.annotations.discovery import AnnotationFinder
from parafuse.errors import InputError
from parafuse.samples import Event

from helpers import write_text, write_workbook


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "1\t2\tsob"),
        ("a.txt", "1 2 sob"),
        ("a.TXT", "Notes\n\nOnset;Offset;Label\n1;2;sob"),
        ("a.txt", "开始,结束,标签\n1,2,哭"),
        ("a.txt", "events\t\t1.0\t2.0\t1.0\tsob"),
        ("a.txt", "a.wav 1.0 2.0 sob"),
        ("a.wav.txt", "1\t2\tsob"),
        ("a.lab", "1.0 2.0 sob"),
        ("a.rttm", "SPEAKER a 1 1 1 <NA> <NA> sob <NA> <NA>"),
        (
            "a.json",
            '[{"audio": "a.wav", "annotation_id": 1, '
            '"x": [{"start": 1, "end": 2, "labels": ["sob"]}]}]',
        ),
    ],
)
def test_annotation_file_is_found_and_readable(tmp_path, name, text):
    write_text(tmp_path / name, text, "utf-16")
    path = AnnotationFinder().find_annotation(tmp_path / "a.wav")
    assert read_events(path, "a.wav") == (Event(1, 2, "sob"),)


def test_workbook_is_found_in_another_directory(tmp_path):
    path = write_workbook(tmp_path / "Glu\u0308ck.xlsx", [("start", "end", "label")])
    audio = tmp_path / "audio" / "Glück.wav"
    assert AnnotationFinder().find_annotation(audio, tmp_path) == path
    assert AnnotationFinder().find_annotation(audio) is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "They laugh at us."),
        ("a.txt", "他们笑了"),
        ("a.txt", "Call 555 1234 now"),
        ("a.txt", "1,2,3, go"),
        ("a.txt", "0 46797 She had your dark suit"),
        ("a.lab", "THEY LAUGH"),
        ("a.lab", ""),
        ("a.json", '{"text": "They laugh", "segments": [{"start": 0, "end": 1}]}'),
    ],
)
def test_transcript_is_not_an_annotation_file(tmp_path, name, text):
    write_text(tmp_path / name, text, "gbk")
    assert AnnotationFinder().find_annotation(tmp_path / "a.wav") is None


def test_several_annotation_files_are_rejected_except_for_speaker_turns(tmp_path):
    path = write_text(tmp_path / "a.csv", "start,end,label")
    write_text(tmp_path / "a.rttm", "SPEAKER a 1 1 1 <NA> <NA> ann <NA> <NA>")
    assert AnnotationFinder().find_annotation(tmp_path / "a.wav") == path
    write_text(tmp_path / "a.txt", "")
    with pytest.raises(InputError, match=r"several annotation files: a\.csv, a\.txt"):
        AnnotationFinder().find_annotation(tmp_path / "a.wav")
