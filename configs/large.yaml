# paper.yaml for corpora of many thousands of samples, where its full-depth trees reach gigabytes.
#   python train.py fit --config configs/large.yaml --data.corpus MANIFEST
seed_everything: 0

data:
  batch_size: 512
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
            max_bin: 32
    paralanguage:
      features:
        - class_path: parafuse.features.FPPC
      # Without KNN, whose time grows with the square of the corpus.
      learners:
        random_forest:
          class_path: sklearn.ensemble.RandomForestClassifier
          init_args: {n_estimators: 100, max_features: 15, max_leaf_nodes: 256}
        gbdt:
          class_path: sklearn.ensemble.GradientBoostingClassifier
          init_args: {learning_rate: 0.1, max_features: 10, max_depth: 10, max_leaf_nodes: 16}
        adaboost:
          class_path: sklearn.ensemble.AdaBoostClassifier
          init_args:
            n_estimators: 50
            estimator:
              class_path: sklearn.tree.DecisionTreeClassifier
              init_args: {max_leaf_nodes: 64}
        extra_trees:
          class_path: sklearn.ensemble.ExtraTreesClassifier
          init_args: {n_estimators: 100, max_leaf_nodes: 256}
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
  max_epochs: 20
