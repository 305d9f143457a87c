# The paper's experiment: NNIME by dialogue, one random 7:3 split, and Table 4's settings.
# Speakers overlap in that split. This has run on a miniature of NNIME, never on the real corpus.
#   python train.py fit --config configs/paper_nnime.yaml --data.corpus nnime:FOLDER
seed_everything: 0

data:
  corpus: nnime
  protocol: random
  inner_folds: 5
  channels:
    speech:
      features:
        - class_path: parafuse.features.IS09
      learners:
        xgboost:
          class_path: xgboost.XGBClassifier
          init_args:
            max_depth: 5
            learning_rate: 0.1
            n_estimators: 200
            colsample_bytree: 0.75
    paralanguage:
      features:
        - class_path: parafuse.features.FPPC
      learners:
        knn:
          class_path: sklearn.neighbors.KNeighborsClassifier
          init_args: {n_neighbors: 5}
        random_forest:
          class_path: sklearn.ensemble.RandomForestClassifier
          init_args: {n_estimators: 400, max_features: 15, min_samples_split: 5}
        gbdt:
          class_path: sklearn.ensemble.GradientBoostingClassifier
          init_args: {learning_rate: 0.1, max_depth: 10, max_features: 10}
        adaboost:
          class_path: sklearn.ensemble.AdaBoostClassifier
          init_args:
            n_estimators: 200
            estimator:
              class_path: sklearn.tree.DecisionTreeClassifier
              init_args: {max_depth: 13}
        extra_trees:
          class_path: sklearn.ensemble.ExtraTreesClassifier
          init_args: {n_estimators: 400, min_samples_split: 10}
        lightgbm:
          class_path: lightgbm.LGBMClassifier
          init_args: {min_split_gain: 0.37, min_child_weight: 0.0001}
          dict_kwargs: {verbose: -1}

model:
  class_path: parafuse.training.FusionModule
  init_args:
    heads:
      paralanguage: {gamma: 0.3, degree: 3, penalty: 30}
    learning_rate: 0.02

trainer:
  max_epochs: 40
