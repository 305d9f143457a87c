"""Test speakers influence nothing, and nothing is scored by a learner that was fitted on it."""

import shutil

import numpy as np
import pytest
import torch

from parafuse.corpora.simulated import write_simulated
from parafuse.errors import InputError

from helpers import CHANNELS, create_spec, edit_rows, read_rows, write_audio, write_rows, write_text


def get_datasets(trainer):
    data = trainer.datamodule
    return data.train_dataloader().dataset, data.val_dataloader().dataset


def collect_fitted_values(trainer):
    """Return the weights, the learners' outputs on fixed rows, and the network's input rows."""
    pipeline, outputs = trainer.datamodule.pipeline, []
    for name, channel in pipeline.channels.items():
        shape = 200, pipeline.specification.widths[name]
        probes = np.random.default_rng(0).exponential(0.3, shape).astype(np.float32)
        outputs += [learner.predict_proba(probes) for learner in channel.learners]
    rows = [[packed.values for packed in dataset.inputs] for dataset in get_datasets(trainer)]
    return [trainer.lightning_module.state_dict(), outputs, rows]


def get_speakers(part):
    return {sample.speaker for sample in part.samples}


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


def scramble_rows(manifest, chosen):
    """Give the chosen rows other labels, a new emotion among them, and other audio and events."""
    rng = np.random.default_rng(1)  # seed 0 would copy the simulated corpus's own noise

    def change(row):
        if not chosen(row):
            return None
        write_audio(manifest.parent / row["path"], rng.normal(0, 0.2, 16000))
        write_text(manifest.parent / row["events"], "start,end,label\n0,0.5,sob\n")
        return {"emotion": rng.choice(["anger", "awe"])}

    edit_rows(manifest, change)


@pytest.mark.parametrize("protocol", ["speakers", "random"])
def test_test_labels_and_audio_change_no_fitted_weight(fit_fusion, manifest, empty_cache, protocol):
    before = fit_fusion(manifest, protocol=protocol)
    tested = before.datamodule.pipeline.test_digests
    scramble_rows(manifest, lambda row: row["path"] in tested)
    shutil.rmtree(empty_cache)
    assert_same(
        collect_fitted_values(fit_fusion(manifest, protocol=protocol)),
        collect_fitted_values(before),
    )


def test_one_training_sample_does_change_them(fit_fusion, manifest):
    before = fit_fusion(manifest).lightning_module.state_dict()
    edit_rows(manifest, lambda row: row["path"] == "s02_sadness_0.wav" and {"emotion": "anger"})
    with pytest.raises(AssertionError):
        assert_same(fit_fusion(manifest).lightning_module.state_dict(), before)


def test_validation_part_changes_no_fitted_weight(fit_fusion, manifest):
    edit_rows(manifest, lambda row: {"split": {"1": "test", "2": "dev"}.get(row["fold"], "train")})
    before = fit_fusion(manifest)
    assert get_speakers(get_datasets(before)[1]) == {"s02", "s06"}
    scramble_rows(manifest, lambda row: row["split"] == "dev")
    assert_same(collect_fitted_values(fit_fusion(manifest))[:2], collect_fitted_values(before)[:2])


def test_row_order_changes_no_fitted_weight(fit_fusion, manifest):
    before = collect_fitted_values(fit_fusion(manifest))
    write_rows(manifest, read_rows(manifest)[::-1])
    assert_same(collect_fitted_values(fit_fusion(manifest)), before)


def test_head_validation_and_test_have_different_speakers(fit_fusion, run_test, simulated):
    trainer = fit_fusion(simulated)
    parts = [get_speakers(part) for part in (*get_datasets(trainer), run_test(trainer))]
    assert all(parts)
    assert sum(map(len, parts)) == len(set.union(*parts)) == 8


def test_shuffled_labels_score_at_chance(fit_fusion, run_test, tmp_path):
    manifest = write_simulated(tmp_path, speakers=12, takes=3)
    # Full-grown trees recall any row that they were fitted on, so a leak would score near 1.
    memorizing = {"trees": create_spec("sklearn.ensemble.ExtraTreesClassifier", n_estimators=20)}
    channels = {name: channel | {"learners": memorizing} for name, channel in CHANNELS.items()}

    def compute_accuracies():
        runs = [fit_fusion(manifest, fold=fold, channels=channels) for fold in (1, 2, 3, 4)]
        outcomes = [
            [*map(run.lightning_module.outcomes.get, ("train", "val")), run_test(run)]
            for run in runs
        ]
        return np.mean([[o.scores()["fused"]["accuracy"] for o in run] for run in outcomes], axis=0)

    assert compute_accuracies().min() > 0.55
    emotions = iter(
        np.random.default_rng(0).permutation([r["emotion"] for r in read_rows(manifest)])
    )
    edit_rows(manifest, lambda row: {"emotion": next(emotions)})
    assert compute_accuracies() == pytest.approx(
        [1 / 6] * 3, abs=0.09
    )  # over three standard errors


def test_speaker_on_both_sides_is_rejected_unless_allowed(fit_fusion, manifest):
    edit_rows(manifest, lambda row: row["path"] == "s02_anger_0.wav" and {"fold": "1"})
    with pytest.raises(InputError, match=r"row 9.*the speaker s02 is in"):
        fit_fusion(manifest)
    notes = fit_fusion(manifest, allow_speaker_overlap=True).datamodule.pipeline.training_notes
    assert any(note.startswith("Speakers overlap: s02 ") for note in notes)


def test_same_audio_on_both_sides_is_rejected(fit_fusion, manifest):
    for suffix in ("wav", "csv"):
        shutil.copy(
            manifest.parent / f"s02_anger_0.{suffix}", manifest.parent / f"s01_anger_0.{suffix}"
        )
    with pytest.raises(InputError, match=r"row 8.*s02_anger_0.*same audio.*row 2"):
        fit_fusion(manifest, allow_speaker_overlap=True)
