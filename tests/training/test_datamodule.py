"""Corpora with gaps, which must work."""

import numpy as np
import pytest

from parafuse.errors import InputError

from helpers import CHANNELS, edit_rows, read_rows, write_rows, write_text


def test_without_annotations_the_speech_channel_decides_alone(fit_fusion, run_test, manifest):
    trainer = fit_fusion(edit_rows(manifest, lambda row: {"events": ""}))
    predictions = run_test(trainer)
    assert list(trainer.lightning_module.specification.untrained) == ["paralanguage"]
    np.testing.assert_allclose(*predictions.probabilities.values(), atol=1e-6)
    assert trainer.current_epoch == 1


def test_annotations_without_any_event_train_no_channel(fit_fusion, manifest):
    for row in read_rows(manifest):
        write_text(manifest.parent / row["events"], "start,end,label\n")
    assert (
        "the same for every"
        in fit_fusion(manifest).lightning_module.specification.untrained["paralanguage"]
    )


def test_unknown_events_abstain_and_no_events_do_not(fit_fusion, run_test, manifest):
    write_text(manifest.parent / "s01_neutral_0.csv", "start,end,label\n")
    unannotated = {"s01_anger_0.wav", "s05_sadness_0.wav", "s02_neutral_0.wav", "s03_anger_0.wav"}
    edit_rows(manifest, lambda row: row["path"] in unannotated and {"events": ""})
    predictions = run_test(fit_fusion(manifest))
    weights = dict(
        zip(
            (s.id for s in predictions.samples),
            predictions.weights["paralanguage"].tolist(),
            strict=True,
        )
    )
    assert {i for i, weight in weights.items() if not weight} == {
        "s01_anger_0.wav",
        "s05_sadness_0.wav",
    }
    assert [predictions.get_scored_mask(n).sum() for n in ("paralanguage", "fused")] == [10, 12]


def test_sample_without_active_channel_counts_as_an_error(fit_fusion, run_test, manifest):
    edit_rows(manifest, lambda row: row["fold"] == "1" and {"events": ""})
    scores = run_test(
        fit_fusion(manifest, channels={"paralanguage": CHANNELS["paralanguage"]})
    ).scores()
    assert (list(scores), scores["fused"]["accuracy"]) == (["fused"], 0)


def test_sample_without_speech_is_decided_by_its_vocalisation(fit_fusion, run_test, manifest):
    laugh = {"events": "", "kind": "laugh"}
    edit_rows(manifest, lambda row: laugh if row["path"] == "s01_anger_0.wav" else {"kind": ""})
    assert [weights[0] for weights in run_test(fit_fusion(manifest)).weights.values()] == [0, 1]


@pytest.mark.parametrize(("speaker", "labels"), [("s01", 5), ("s02", 6)])
def test_emotion_that_only_one_speaker_has(fit_fusion, run_test, manifest, speaker, labels):
    rows = [r for r in read_rows(manifest) if r["emotion"] != "anger" or r["speaker"] == speaker]
    predictions = run_test(fit_fusion(write_rows(manifest, rows)))
    assert len(predictions.labels) == labels
    assert predictions.compute_confusion().sum() == sum(row["fold"] == "1" for row in rows)
    assert np.isfinite(predictions.probabilities["fused"]).all()


def test_three_speakers_and_two_emotions_are_enough(fit_fusion, run_test, manifest):
    rows = [row for row in read_rows(manifest) if row["speaker"] <= "s03"]
    rows = [row | {"emotion": "low" if row["emotion"] < "n" else "high"} for row in rows]
    assert run_test(fit_fusion(write_rows(manifest, rows))).probabilities["fused"].shape == (6, 2)


def test_system_with_nothing_to_read_is_rejected(fit_fusion, manifest):
    edit_rows(manifest, lambda row: {"events": ""})
    with pytest.raises(InputError, match="No channel is left"):
        fit_fusion(manifest, channels={"paralanguage": CHANNELS["paralanguage"]})
