"""A lower bound on fitting the paper's system on fold 1: imports, IS09 and the learners' fits.

It checks nothing, trains no network and stores no model. Usage: paper_floor.py MANIFEST.
"""

import sys
from importlib import import_module
from pathlib import Path

import pandas as pd
from joblib import Parallel, delayed
from sklearn.model_selection import GroupKFold

from parafuse.learners.estimators import build_estimator

from plain_study import SPECS, extract_features

if __name__ == "__main__":
    import_module("lightning")
    table = pd.read_csv(path := Path(sys.argv[1]))
    is09, proportions = extract_features(path, table)
    emotions, train = pd.factorize(table.emotion)[0], table.index[table.fold != 1]
    inner_folds = GroupKFold(5).split(train, groups=table.speaker[train])
    training_sets = [train, *(train[rows] for rows, _ in inner_folds)]
    learners = [(SPECS["xgboost"], is09), *((spec, proportions) for spec in SPECS["six"].values())]
    Parallel(-1)(
        delayed(build_estimator(spec).fit)(values[rows], emotions[rows])
        for spec, values in learners
        for rows in training_sets
    )
