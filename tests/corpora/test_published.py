import hashlib
import shutil
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from parafuse.corpora import emodb, ravdess
from parafuse.corpora.registry import read_corpus
from parafuse.errors import ErrorCollector, InputError

from helpers import create_tone, read_rows, write_audio

MINIATURES = {
    "emodb": (emodb, "wav/03a01Wa.wav", ("anger", "03")),
    "ravdess": (ravdess, "Actor_12/03-01-06-01-02-01-12.wav", ("fear", "12")),
}


def read_labels(source):
    return [
        (sample.emotion, sample.speaker) for sample in read_corpus(source, ErrorCollector()).samples
    ]


@pytest.fixture(params=MINIATURES)
def served_corpus(request, tmp_path, monkeypatch, empty_cache):
    """Serve a miniature of the corpus from a local server, instead of the real archive."""
    module, clip, expected = MINIATURES[request.param]
    write_audio(tmp_path / "content" / clip)
    archive = Path(shutil.make_archive(tmp_path / "site/corpus", "zip", tmp_path / "content"))
    handler = partial(SimpleHTTPRequestHandler, directory=archive.parent)
    with HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        url = f"http://127.0.0.1:{server.server_port}/corpus.zip"
        md5 = hashlib.md5(archive.read_bytes()).hexdigest()
        monkeypatch.setattr(module, "ARCHIVE", replace(module.ARCHIVE, url=url, md5=md5))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield request.param, archive, expected
        server.shutdown()


def test_a_corpus_is_downloaded_once(served_corpus):
    name, archive, expected = served_corpus
    assert read_labels(name) == [expected]
    archive.unlink()
    assert read_labels(name) == [expected]


def test_a_download_with_another_checksum_is_rejected_and_not_kept(served_corpus, empty_cache):
    name, archive, _ = served_corpus
    archive.write_bytes(archive.read_bytes() + b"changed")
    with pytest.raises(InputError, match="MD5"):
        read_labels(name)
    assert not [path for path in empty_cache.rglob("*") if path.is_file()]


def test_a_failed_download_suggests_a_directory(served_corpus):
    name, archive, _ = served_corpus
    archive.unlink()
    with pytest.raises(InputError, match=f"{name}:DIRECTORY"):
        read_labels(name)


def test_copies_count_once_and_song_is_left_out(tmp_path):
    for name in (
        "a/03-01-05-01-01-01-02.wav",
        "b/03-01-05-01-01-01-02.WAV",
        "03-02-05-01-01-01-02.wav",
    ):
        write_audio(tmp_path / name)
    corpus = read_corpus(f"ravdess:{tmp_path}", ErrorCollector())
    assert len(corpus.samples) == 1
    assert corpus.notes == ["RAVDESS speech has 1440 clips, and 1 were found."]
    write_audio(tmp_path / "c/03-01-05-01-01-01-02.wav", create_tone(hertz=300))
    with pytest.raises(InputError, match="two versions"):
        read_labels(f"ravdess:{tmp_path}")


def test_a_directory_without_the_corpus_is_rejected(tmp_path):
    with pytest.raises(InputError, match="names like 03a01Fa"):
        read_labels(f"emodb:{tmp_path}")


def test_real_emodb(shared):
    emotions, speakers = zip(*read_labels(f"emodb:{shared}/corpora/emodb"), strict=True)
    assert (len(emotions), len(set(emotions)), len(set(speakers))) == (535, 7, 10)
    assert (emotions.count("anger"), emotions.count("disgust")) == (127, 46)


def test_real_ravdess_has_the_published_folds(shared):
    samples = read_corpus(f"ravdess:{shared}/corpora/ravdess", ErrorCollector()).samples
    folds = read_rows(shared / "corpora/ravdess_folds.csv")
    assert (len(samples), sum(sample.emotion == "neutral" for sample in samples)) == (1440, 96)
    assert {(sample.fold, sample.speaker) for sample in samples} == {
        (row["fold"], actor) for row in folds for actor in row["test_actors"].split()
    }
