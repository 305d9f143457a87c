"""The attention and kernel head against scikit-learn's SVC stacking, on simulated dialogues.

Dialogues have events at the rates of the paper's Table 3, and no audio. The head's design and
defaults were chosen on seeds from 100 up; the reported figure uses seeds 0 to 9.
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import yaml
from lightning import Trainer, seed_everything
from sklearn.ensemble import StackingClassifier
from sklearn.svm import SVC

from parafuse.channels.config import DEFAULT_BATCH_SIZE, DataConfig
from parafuse.channels.pipeline import Partition, fit_pipelines
from parafuse.corpora.synthesis import EVENT_COUNTS, draw_events
from parafuse.data.splits import Split
from parafuse.features.fppc import compute_fppc
from parafuse.learners.estimators import build_estimator
from parafuse.samples import Event, Sample
from parafuse.training import EmotionDataModule, FusionModule

PAPER = yaml.safe_load((Path(__file__).parents[1] / "configs/paper.yaml").read_text())
CHANNEL = "paralanguage"
CHANNELS = {CHANNEL: PAPER["data"]["channels"][CHANNEL]}
TRAIN_COUNT, TEST_COUNT = 72, 6000


def draw_dialogues(count, rng):
    """Samples, each by a speaker of its own, and their FPPC vectors by id."""
    samples, vectors = [], {}
    for number in range(count):
        emotion = list(EVENT_COUNTS)[number % len(EVENT_COUNTS)]
        events, start = [], 0.0
        for kind, seconds in draw_events(emotion, rng):
            events.append(Event(start, start + seconds, kind))
            start += seconds
        samples.append(Sample(str(number), (), emotion, speaker=str(number)))
        vectors[str(number)] = compute_fppc(events, rng.uniform(120, 240)).astype(np.float32)
    return samples, vectors


def score_attention_stacking(train, test, vectors, seed):
    seed_everything(seed, verbose=False)
    config, features = DataConfig(channels=CHANNELS, seed=seed), {CHANNEL: vectors}
    (pipeline,) = fit_pipelines(config, [Split(train, [], [], "")], features, jobs=-1)
    partitions = pipeline.create_training_partitions(train, features, [])
    partitions["test"] = Partition(test, pipeline.transform(test, features))
    data = EmotionDataModule.from_partitions(pipeline, partitions, DEFAULT_BATCH_SIZE)
    model = FusionModule(**PAPER["model"]["init_args"])
    trainer = Trainer(**PAPER["trainer"], devices=1, barebones=True)
    trainer.fit(model, data)
    trainer.test(model, data, verbose=False)
    return model.outcomes["test"].scores()[CHANNEL]["accuracy"]


def score_svc_stacking(train, test, vectors, seed):
    def build_table(samples):
        return np.stack([vectors[s.id] for s in samples]), [s.emotion for s in samples]

    specs = CHANNELS[CHANNEL]["learners"]
    learners = [(name, build_estimator(spec, seed)) for name, spec in specs.items()]
    meta = SVC(kernel="poly", gamma=0.3, degree=3)
    return (
        StackingClassifier(learners, meta, cv=5, n_jobs=-1)
        .fit(*build_table(train))
        .score(*build_table(test))
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--draws", type=int, default=10)
    options = parser.parse_args()
    logging.disable(logging.INFO)
    results = []
    for seed in range(options.first_seed, options.first_seed + options.draws):
        samples, vectors = draw_dialogues(TRAIN_COUNT + TEST_COUNT, np.random.default_rng(seed))
        draw = samples[:TRAIN_COUNT], samples[TRAIN_COUNT:], vectors, seed
        ours, theirs = 100 * score_attention_stacking(*draw), 100 * score_svc_stacking(*draw)
        results.append((ours, theirs, ours - theirs))
        print(f"seed {seed}: {ours:.1f} against {theirs:.1f}", flush=True)
    names = "attention and kernel head", "SVC stacking", "difference"
    for name, values in zip(names, np.array(results).T, strict=True):
        error = values.std(ddof=1) / np.sqrt(len(values))
        print(f"{name}: {values.mean():.1f} (standard error {error:.1f})")


if __name__ == "__main__":
    main()
