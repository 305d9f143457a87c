"""Tables 5 and 6 without networks, or the paper's system on fold 1, as a plain script.

Usage: plain_study.py MANIFEST tables|paper. The learners have the settings of parafuse's configs.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import opensmile
import pandas as pd
import soundfile
from scipy.stats import entropy
from sklearn.ensemble import StackingClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from yaml import safe_load

from parafuse.features.fppc import compute_fppc
from parafuse.learners.estimators import build_estimator
from parafuse.samples import Event

STUDY = Path(__file__).parents[2] / "configs/studies/paper_tables.yaml"
SPECS = safe_load(STUDY.read_text())["definitions"]


def extract_features(manifest, rows):
    proportions, files = [], []
    with tempfile.TemporaryDirectory() as directory:
        for row in rows.itertuples():
            signal, rate = soundfile.read(manifest.parent / row.path, dtype="int16")
            events = [Event(*cells) for cells in pd.read_csv(manifest.parent / row.events).values]
            is_speech = np.ones(len(signal), dtype=bool)
            for event in events:
                is_speech[round(event.start * rate) : round(event.end * rate)] = False
            files.append(f"{directory}/{row.Index}.wav")
            soundfile.write(files[-1], signal[is_speech], rate)
            proportions.append(compute_fppc(events, len(signal) / rate))
        smile = opensmile.Smile(opensmile.FeatureSet.IS09, num_workers=None)
        return smile.process_files(files).to_numpy(), np.array(proportions)


def build_stacking(**meta):
    learners = [(name, build_estimator(spec)) for name, spec in SPECS["six"].items()]
    return StackingClassifier(
        learners, build_estimator(SPECS["meta"]).set_params(**meta), n_jobs=-1
    )


def run_tables(is09, proportions, emotions, folds):
    feature_sets = {"is09": is09, "fppc": proportions, "joined": np.hstack([is09, proportions])}
    for name, values in feature_sets.items():
        models = {key: build_estimator(SPECS[key]) for key in ("svm", "xgboost")} | {
            "stacking": build_stacking()
        }
        if name == "fppc":
            models |= {
                key: build_estimator(spec)
                for key, spec in SPECS["six"].items()
                if key != "adaboost"
            }
        for key, model in models.items():
            predicted = cross_val_predict(
                model, values, emotions, cv=PredefinedSplit(folds), n_jobs=-1
            )
            print(f"{name}_{key} {100 * balanced_accuracy_score(emotions, predicted):.1f}")


def run_paper(is09, proportions, emotions, folds):
    """Print the UAR on fold 1, without storing a model or fitting XGBoost out of fold."""
    test, probabilities = folds == 1, []
    for model, values in (
        (build_estimator(SPECS["xgboost"]), is09),
        (build_stacking(probability=True), proportions),
    ):
        probabilities.append(model.fit(values[~test], emotions[~test]).predict_proba(values[test]))
    certainty = 1 - entropy(probabilities, axis=2, base=len(set(emotions)))
    predicted = (certainty[..., None] * probabilities).sum(axis=0).argmax(axis=1)
    print(f"{100 * balanced_accuracy_score(emotions[test], predicted):.1f}")


if __name__ == "__main__":
    table = pd.read_csv(path := Path(sys.argv[1]))
    job = {"tables": run_tables, "paper": run_paper}[sys.argv[2]]
    job(*extract_features(path, table), pd.factorize(table.emotion)[0], table.fold.to_numpy())
