"""Augmented copies train base learners and baseline networks, and influence nothing else."""

from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from lightning import Trainer, seed_everything

from parafuse.augmentation import Augmentation
from parafuse.channels import extraction, stacking
from parafuse.channels.config import WAVEFORM_FEATURE_SET, DataConfig
from parafuse.channels.copies import format_copy_id, get_copy_ids
from parafuse.channels.extraction import add_copy_features, extract_channel_features
from parafuse.channels.loading import fit_pipeline, load_training_partitions
from parafuse.channels.pipeline import fit_pipelines
from parafuse.data.loading import load_corpora
from parafuse.data.splits import Split
from parafuse.detection.detector_file import DetectorFile
from parafuse.errors import ConfigError
from parafuse.evaluation.runner import plan_system, run_system
from parafuse.evaluation.study_config import read_entries, resolve_systems
from parafuse.evaluation.study_data import StudyOptions, load_study, load_system_features
from parafuse.samples import Sample
from parafuse.training import LSTM, EmotionDataModule

from helpers import NO_OUTPUT, create_spec, write_text

AUGMENTATION = {"speed": 1, "noise": 1}
NEAREST = create_spec("sklearn.neighbors.KNeighborsClassifier", n_neighbors=1)
FPPC = create_spec("parafuse.features.FPPC")


class Levels:
    def __call__(self, recording):
        return np.array([recording.duration, recording.signal.std(), recording.signal.max()])


class BatchedLevels(Levels):
    def many(self, recordings):
        return [self(recording) for recording in recordings]


LEVELS = create_spec(f"{__name__}.Levels")
LEARNED = {"a": {"features": [LEVELS], "learners": {"nearest": NEAREST}}}
UNLEARNED = {"a": {"features": [LEVELS]}}


def create_random_data(channel):
    """Return a config, a split, and noise features that only the copies' originals resemble."""
    rng = np.random.default_rng(0)
    config = DataConfig(channels={"a": channel}, augmentation=AUGMENTATION, augmented_copies=2)
    samples = [Sample(str(i), (), str(rng.integers(4)), f"s{i // 10}") for i in range(140)]
    features = {sample.id: rng.normal(size=8).astype(np.float32) for sample in samples}
    for sample in samples:
        features |= dict.fromkeys(get_copy_ids(sample.id, config), features[sample.id] + 1e-3)
    return config, Split(samples[:100], samples[100:120], samples[120:], ""), {"a": features}


def load_corpus(manifest):
    (corpus,) = load_corpora([str(manifest)], DataConfig(), 1)
    return corpus.samples, corpus.fingerprints


@pytest.mark.parametrize("has_leak", [False, True])
def test_copy_stays_in_the_inner_fold_of_its_original(monkeypatch, has_leak):
    config, split, features = create_random_data(LEARNED["a"])
    append_copies = stacking._append_copies

    def append_to_next_fold(data, task):
        extended = append_copies(data, task)
        extended.folds[len(data.folds) :] = (extended.folds[len(data.folds) :] + 1) % 5
        return extended

    if has_leak:
        monkeypatch.setattr(stacking, "_append_copies", append_to_next_fold)
    (pipeline,) = fit_pipelines(config, [split], features, 1)
    rows = pipeline.channels["a"].out_of_fold
    assert rows.keys() == {sample.id for sample in split.train}
    accuracy = np.mean([rows[s.id].argmax() == int(s.emotion) for s in split.train])
    assert accuracy == 1 if has_leak else accuracy < 0.45


@pytest.mark.parametrize("part", ["train", "val", "test"])
def test_learners_are_fitted_on_the_copies_of_training_samples_only(part):
    config, split, features = create_random_data(LEARNED["a"])
    samples = getattr(split, part)
    copy_ids = [format_copy_id(sample.id, 1) for sample in samples]
    features["a"] |= {key: -features["a"][key] for key in copy_ids}
    (pipeline,) = fit_pipelines(config, [split], features, 1)
    outputs = pipeline.channels["a"].transform([features["a"][key] for key in copy_ids])
    accuracy = np.mean(
        [p.argmax() == int(s.emotion) for p, s in zip(outputs, samples, strict=True)]
    )
    assert accuracy == 1 if part == "train" else accuracy < 0.6


def test_grid_search_meta_learner_and_fusion_read_originals_only(monkeypatch):
    config, split, features = create_random_data(LEARNED["a"] | {"meta": NEAREST})
    row_counts = {"run_grid_search": [], "fit_learners": []}
    for name, counts in row_counts.items():

        def record_rows(requests, jobs, counts=counts, function=getattr(stacking, name)):  # noqa: B008
            counts += [len(request.data.targets) for request in requests]
            return function(requests, jobs)

        monkeypatch.setattr(stacking, name, record_rows)
    (pipeline,) = fit_pipelines(config, [split], features, 1)
    assert row_counts == {"run_grid_search": [100, 100], "fit_learners": [300, 100]}
    partitions = pipeline.create_training_partitions(split.train + split.val, features, [])
    assert [len(partition.samples) for partition in partitions.values()] == [100, 20]


def test_network_trains_on_no_copy_of_a_validation_speaker():
    config, split, features = create_random_data(UNLEARNED["a"])
    (pipeline,) = fit_pipelines(config, [replace(split, val=[])], features, 1)
    train, val = pipeline.create_training_partitions(split.train, features, []).values()
    assert (len(train.samples), len(train.inputs["a"]), len(val.samples)) == (240, 240, 20)
    assert not {s.speaker for s in train.samples} & {s.speaker for s in val.samples}
    assert val.inputs["a"].keys() == set(pipeline.val_ids)


@pytest.mark.parametrize("feature_set", [LEVELS, create_spec(f"{__name__}.BatchedLevels")])
def test_copy_depends_on_seed_content_and_index_only(simulated, empty_cache, feature_set):
    samples, fingerprints = load_corpus(simulated)
    channels = {"a": {"features": [LEVELS]}, "b": {"features": [feature_set, FPPC]}}
    config = DataConfig(channels=channels, augmentation=AUGMENTATION, augmented_copies=2)

    def extract(config, samples):
        originals = extract_channel_features(config.channels, samples, fingerprints, 1)
        return add_copy_features(originals, config, samples, fingerprints, 1)

    features, sample_id = extract(config, samples[:6]), samples[2].id
    first, second = get_copy_ids(sample_id, config)
    np.testing.assert_array_equal(features["b"][first][:3], features["a"][first])
    reseeded = extract(replace(config, seed=1), samples[2:3])["a"][first]
    rows = [reseeded, *(features["a"][key] for key in (sample_id, first, second))]
    assert len({row.tobytes() for row in rows}) == 4
    empty_cache.rename(empty_cache.with_name("old"))
    np.testing.assert_array_equal(
        extract(config, samples[4:1:-1])["a"][first], features["a"][first]
    )


def test_copies_from_worker_processes_equal_local_ones(simulated, empty_cache):
    samples, fingerprints = load_corpus(simulated)
    config = DataConfig(channels={"a": {"features": [FPPC]}}, augmentation=AUGMENTATION)
    originals = extract_channel_features(config.channels, samples, fingerprints, 1)
    local = add_copy_features(originals, config, samples, fingerprints, 1)
    empty_cache.rename(empty_cache.with_name("old"))
    np.testing.assert_equal(add_copy_features(originals, config, samples, fingerprints, 2), local)


def test_copy_takes_the_detected_events_of_its_original(simulated, detector_run):
    samples, fingerprints = load_corpus(simulated)
    samples, detector = samples[:6], DetectorFile.read(str(detector_run / "detector.safetensors"))
    augmentation = {"noise": 1, "noise_snr_db": -20}
    channels = {"a": {"features": [create_spec("parafuse.features.FPPC", trim=False)]}}
    config = DataConfig(channels=channels, augmentation=augmentation)
    originals = extract_channel_features(channels, samples, fingerprints, 1, detector)
    features = add_copy_features(originals, config, samples, fingerprints, 1, detector)["a"]
    assert any(values.any() for values in originals["a"].values())
    for key, values in originals["a"].items():
        np.testing.assert_array_equal(features[format_copy_id(key, 0)], values)


def test_waveform_channel_gets_no_copies(simulated):
    samples, fingerprints = load_corpus(simulated)
    channels = UNLEARNED | {"waveform": {"features": [create_spec(WAVEFORM_FEATURE_SET)]}}
    originals = {name: {samples[0].id: np.zeros(3)} for name in channels}
    config = DataConfig(channels=channels, augmentation=AUGMENTATION)
    features = add_copy_features(originals, config, samples[:1], fingerprints, 1)
    assert (len(features["a"]), len(features["waveform"])) == (2, 1)


def test_fit_augments_each_training_sample_once_and_no_test_sample(
    simulated, empty_cache, monkeypatch
):
    calls, apply = [], Augmentation.apply
    monkeypatch.setattr(Augmentation, "apply", lambda *args: calls.append(1) or apply(*args))
    config = DataConfig(corpus=str(simulated), channels=UNLEARNED, augmentation=AUGMENTATION)
    pipeline, partitions = fit_pipeline(config, 1)
    assert len(calls) == len(pipeline.provenance) == 36
    restored = load_training_partitions(pipeline, config, 1)
    assert len(calls) == 36
    assert len(restored["train"].samples) == 2 * len(pipeline.train_ids)
    np.testing.assert_equal(restored["train"].inputs, partitions["train"].inputs)


def test_zero_probabilities_change_nothing(simulated, monkeypatch):
    config = DataConfig(corpus=str(simulated), channels=LEARNED)
    plain, _ = fit_pipeline(config, 1)
    augmented, _ = fit_pipeline(replace(config, augmentation=AUGMENTATION), 1)
    monkeypatch.delattr(extraction, "create_copy_spec")
    disabled, _ = fit_pipeline(replace(config, augmentation={"noise": 0}, augmented_copies=3), 1)
    np.testing.assert_equal(disabled.channels["a"].out_of_fold, plain.channels["a"].out_of_fold)
    assert disabled.digest == plain.digest != augmented.digest


def load_two_systems(manifest, directory, normalize=False):
    systems = [{"name": "plain"}, {"name": "augmented", "data": {"augmentation": AUGMENTATION}}]
    study = {"data": {"corpus": str(manifest), "channels": LEARNED}, "systems": systems}
    path = write_text(directory / "study.yaml", yaml.safe_dump(study))
    systems = resolve_systems(read_entries([str(path)]), {})
    return systems, load_study(systems, StudyOptions(None, 1, 1, normalize), 1)


def test_compare_predicts_what_fit_predicts(simulated, tmp_path):
    systems, data = load_two_systems(simulated, tmp_path)
    plain, augmented = (
        run_system(plan_system(system, data), data, 3, 1)[0].to_arrays()["fused"]
        for system in systems
    )
    pipeline, _ = fit_pipeline(replace(systems[1].data_config, seed=3), 1)
    rows = pipeline.transform(data.splits[0].test, data.features["plain"])["a"]
    np.testing.assert_array_equal(augmented, np.concatenate(list(rows.values())))
    assert not np.array_equal(plain, augmented)


def test_speaker_statistics_come_from_originals_and_apply_to_copies(simulated, tmp_path):
    (_, system), raw_data = load_two_systems(simulated, tmp_path)
    _, data = load_two_systems(simulated, tmp_path, normalize=True)
    raw, normalized = (load_system_features(system, d, 0, 1)["a"] for d in (raw_data, data))
    sample_ids = [s.id for s in data.samples if s.speaker == data.samples[0].speaker]
    rows = np.array([raw[key] for key in sample_ids], dtype=float)
    for key in (sample_ids[0], format_copy_id(sample_ids[0], 0)):
        expected = (raw[key] - rows.mean(axis=0)) / rows.std(axis=0)
        np.testing.assert_allclose(normalized[key], expected, rtol=1e-5)


def test_resumed_fit_inherits_the_augmentation_and_rejects_another(simulated, tmp_path):
    def fit(epochs, ckpt_path=None, **options):
        seed_everything(0, verbose=False)
        trainer = Trainer(max_epochs=epochs, accelerator="cpu", devices=1, **NO_OUTPUT)
        data = EmotionDataModule(str(simulated), UNLEARNED, jobs=1, **options)
        trainer.fit(LSTM(hidden=4), data, ckpt_path=ckpt_path, weights_only=True)
        return trainer

    path = tmp_path / "last.ckpt"
    first = fit(1, augmentation=AUGMENTATION, augmented_copies=2)
    first.save_checkpoint(path)
    datasets = [t.datamodule.train_dataloader().dataset for t in (first, fit(2, path))]
    assert len(datasets[1]) == 3 * len(first.datamodule.pipeline.train_ids)
    assert torch.equal(datasets[0].inputs[0].values, datasets[1].inputs[0].values)
    for name, value in {"augmentation": {"gain": 1}, "augmented_copies": 1}.items():
        with pytest.raises(ConfigError, match=f"data.{name} is .* but the checkpoint was trained"):
            fit(2, path, **{name: value})
