import numpy as np
import pytest
import soundfile

from parafuse.corpora.registry import read_corpus
from parafuse.corpora.simulated import SIMULATION_VERSION, write_simulated
from parafuse.corpora.synthesis import EVENT_COUNTS, draw_events
from parafuse.errors import ErrorCollector, InputError
from parafuse.runtime.hashing import compute_digest
from parafuse.samples import KINDS

from helpers import read_rows


def test_the_counts_are_those_of_table_3(shared):
    rows = read_rows(shared / "paper/table3_event_counts.csv")
    assert {r["emotion"]: tuple(int(r[kind]) for kind in KINDS) for r in rows} == EVENT_COUNTS


def test_events_are_drawn_at_the_rates_of_table_3():
    rng = np.random.default_rng(0)
    kinds, seconds = zip(
        *(e for _ in range(1700) for e in draw_events("sadness", rng)), strict=True
    )
    assert [kinds.count(kind) / 100 for kind in KINDS] == pytest.approx([10, 5, 44, 102], rel=0.15)
    assert np.mean(seconds) == pytest.approx(1.2, rel=0.03)


def test_a_note_reports_that_the_corpus_is_simulated(tmp_path):
    corpus = read_corpus(f"simulated:{tmp_path}", ErrorCollector())
    assert len(corpus.samples) == 144
    assert "simulated" in corpus.notes[0]


def test_a_non_empty_directory_is_not_overwritten(tmp_path):
    (tmp_path / "thesis.txt").write_text("mine")
    with pytest.raises(InputError, match="new or empty directory"):
        read_corpus(f"simulated:{tmp_path}", ErrorCollector())


def test_the_written_files_match_the_simulation_version(tmp_path):
    """If this fails, increment SIMULATION_VERSION and update the expected values."""
    manifest = write_simulated(tmp_path, speakers=2, takes=1)
    rows = read_rows(manifest)
    signal = np.concatenate([soundfile.read(tmp_path / row["path"])[0] for row in rows])
    tables = [manifest, *(tmp_path / row["events"] for row in rows)]
    labels = [cell for path in tables for row in read_rows(path) for cell in row.values()]
    assert (SIMULATION_VERSION, len(signal), compute_digest(labels)[:12]) == (
        1,
        2228416,
        "095306f54361",
    )
    assert np.abs(signal).mean() == pytest.approx(0.0475023, rel=1e-5)
    assert np.abs(np.diff(signal)).mean() == pytest.approx(0.03758535, rel=1e-5)
