"""The comparison of a model file with the `predict` command."""

import pytest

from parafuse import Recognizer
from parafuse.cli.main import main

from helpers import read_rows


def assert_parity(run_directory, manifest):
    main(
        ["predict", "--trainer.default_root_dir", str(run_directory.parents[1]), "--data.jobs", "1"]
    )
    recognizer = Recognizer.load(run_directory / "model.parafuse")
    sources = {row.get("id") or row["path"]: row for row in read_rows(manifest)}
    rows = read_rows(run_directory / "predictions.csv")
    assert len(rows) == 12
    for row in rows:
        audio, events = (manifest.parent / sources[row["id"]][key] for key in ("path", "events"))
        result = recognizer.recognize(audio, events=events)
        actual = {f"p_{label}": p for label, p in result.probabilities.items()}
        for name, channel in result.channels.items():
            actual |= {f"{name}_p_{label}": p for label, p in channel.probabilities.items()}
            actual[f"{name}_weight"] = channel.weight
        assert actual == pytest.approx({key: float(row[key]) for key in actual}, abs=1e-3)
