"""Small inputs that several test files need."""

import csv
from pathlib import Path

import numpy as np
import openpyxl
import soundfile
import yaml

ROOT = Path(__file__).parents[1]
PAPER = yaml.safe_load((ROOT / "configs/paper.yaml").read_text())


def create_spec(class_path, **init_args):
    return {"class_path": class_path, "init_args": init_args}


# The paper's shape, with learners that fit in milliseconds.
CHANNELS = {
    "speech": {
        "features": [create_spec("parafuse.features.IS09")],
        "learners": {"xgboost": create_spec("xgboost.XGBClassifier", n_estimators=4, max_depth=2)},
    },
    "paralanguage": {
        "features": [create_spec("parafuse.features.FPPC")],
        "learners": {
            "knn": create_spec("sklearn.neighbors.KNeighborsClassifier", n_neighbors=3),
            "trees": create_spec("sklearn.ensemble.ExtraTreesClassifier", n_estimators=10),
        },
    },
}
HEADS = {"paralanguage": {"gamma": 0.3}}
NO_OUTPUT = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}


def create_tone(seconds=1.0, hertz=220.0, rate=16000):
    return 0.3 * np.sin(2 * np.pi * hertz * np.arange(round(seconds * rate)) / rate)


def write_audio(path, signal=None, rate=16000, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    soundfile.write(path, create_tone() if signal is None else signal, rate, **options)
    return path


def write_text(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def write_workbook(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(path)
    return path


def read_rows(path):
    with path.open(encoding="utf-8", newline="") as table:
        return list(csv.DictReader(table))


def write_rows(path, rows):
    with path.open("w", encoding="utf-8", newline="") as table:
        writer = csv.DictWriter(table, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def edit_rows(path, change):
    """Update each row of a table with the cells that `change` returns for it, if any."""
    return write_rows(path, [row | (change(row) or {}) for row in read_rows(path)])


def write_config(path, channels=CHANNELS, heads=HEADS):
    config = {
        "data": {"channels": channels, "jobs": 1, "batch_size": 16},
        "model": {"class_path": "parafuse.training.FusionModule", "init_args": {"heads": heads}},
        "trainer": {"max_epochs": 4, "enable_progress_bar": False},
    }
    return write_text(path, yaml.safe_dump(config, sort_keys=False))


def create_dataset(specification, emotions, inputs):
    """Return a ChannelDataset from each row's emotion and each channel's list of arrays."""
    from parafuse.channels.pipeline import Partition
    from parafuse.samples import Sample
    from parafuse.training.emotion.datasets import ChannelDataset

    samples = [Sample(str(index), (), emotion) for index, emotion in enumerate(emotions)]
    by_channel = {
        name: {str(index): np.asarray(values) for index, values in enumerate(rows)}
        for name, rows in inputs.items()
    }
    return ChannelDataset(Partition(samples, by_channel), specification)


def get_batch(dataset, indices=None):
    return dataset.__getitems__(range(len(dataset)) if indices is None else indices)
