# paper.yaml with a grid search inside the training part. The grids are ours, around Table 4.
#   python train.py fit --config configs/paper_search.yaml --data.corpus MANIFEST
seed_everything: 0

data:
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
            max_bin: 32 # not in Table 4; fits several times faster than XGBoost's 256
          search: {max_depth: [3, 5], learning_rate: [0.1, 0.3]}
    paralanguage:
      features:
        - class_path: parafuse.features.FPPC
      learners:
        knn:
          class_path: sklearn.neighbors.KNeighborsClassifier
          init_args: {n_neighbors: 5}
          search: {n_neighbors: [3, 5, 9, 15]}
        random_forest:
          class_path: sklearn.ensemble.RandomForestClassifier
          init_args: {n_estimators: 400, max_features: 15, min_samples_split: 5}
          search: {max_features: [5, 15], min_samples_split: [5, 10]}
        gbdt:
          class_path: sklearn.ensemble.GradientBoostingClassifier
          init_args: {learning_rate: 0.1, max_depth: 10, max_features: 10}
          search: {max_depth: [3, 10]}
        adaboost:
          class_path: sklearn.ensemble.AdaBoostClassifier
          init_args:
            n_estimators: 200
            estimator:
              class_path: sklearn.tree.DecisionTreeClassifier
              init_args: {max_depth: 13}
          search: {estimator__max_depth: [3, 13]}
        extra_trees:
          class_path: sklearn.ensemble.ExtraTreesClassifier
          init_args: {n_estimators: 400, min_samples_split: 10}
          search: {min_samples_split: [5, 10, 20]}
        lightgbm:
          class_path: lightgbm.LGBMClassifier
          init_args: {min_split_gain: 0.37, min_child_weight: 0.0001}
          dict_kwargs: {verbose: -1}
          search: {min_split_gain: [0.1, 0.37, 1.0]}

model:
  class_path: parafuse.training.FusionModule
  init_args:
    heads:
      paralanguage: {gamma: 0.3, degree: 3, penalty: 30}
    learning_rate: 0.02

trainer:
  max_epochs: 40
