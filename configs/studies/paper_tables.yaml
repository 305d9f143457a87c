# Every row of Tables 5-8 of Sun, Zhou and Zhang (2024), and the frame-level baselines.
#   parafuse compare configs/studies/paper_tables.yaml --corpus MANIFEST --out DIR
reference: paper

definitions:
  is09: &is09 {class_path: parafuse.features.IS09}
  fppc: &fppc {class_path: parafuse.features.FPPC}
  # Table 4's settings, as in paper.yaml.
  xgboost: &xgboost
    class_path: xgboost.XGBClassifier
    init_args:
      max_depth: 5
      learning_rate: 0.1
      n_estimators: 200
      colsample_bytree: 0.75
      max_bin: 32 # not in Table 4; fits several times faster than XGBoost's 256
  knn: &knn
    class_path: sklearn.neighbors.KNeighborsClassifier
    init_args: {n_neighbors: 5}
  random_forest: &random_forest
    class_path: sklearn.ensemble.RandomForestClassifier
    init_args: {n_estimators: 400, max_features: 15, min_samples_split: 5}
  gbdt: &gbdt
    class_path: sklearn.ensemble.GradientBoostingClassifier
    init_args: {learning_rate: 0.1, max_depth: 10, max_features: 10}
  adaboost: &adaboost
    class_path: sklearn.ensemble.AdaBoostClassifier
    init_args:
      n_estimators: 200
      estimator:
        class_path: sklearn.tree.DecisionTreeClassifier
        init_args: {max_depth: 13}
  extra_trees: &extra_trees
    class_path: sklearn.ensemble.ExtraTreesClassifier
    init_args: {n_estimators: 400, min_samples_split: 10}
  lightgbm: &lightgbm
    class_path: lightgbm.LGBMClassifier
    init_args: {min_split_gain: 0.37, min_child_weight: 0.0001}
    dict_kwargs: {verbose: -1}
  meta: &meta
    class_path: sklearn.svm.SVC
    init_args: {kernel: poly, gamma: 0.3, degree: 3}
  # The paper gives no settings for an SVM on features, and unscaled IS09 would cripple one.
  svm: &svm
    class_path: sklearn.pipeline.Pipeline
    init_args:
      steps:
        - [scale, {class_path: sklearn.preprocessing.StandardScaler}]
        - [svc, {class_path: sklearn.svm.SVC}]
  six: &six
    knn: *knn
    random_forest: *random_forest
    gbdt: *gbdt
    adaboost: *adaboost
    extra_trees: *extra_trees
    lightgbm: *lightgbm
  head: &head {gamma: 0.3, degree: 3, penalty: 30}

systems:
  - {config: ../paper.yaml, reported: [IS09 and FPPC, entropy fusion]}

  # Table 5
  - name: is09_svm
    reported: [IS09, SVM]
    data: {channels: {speech: {features: [*is09], learners: {svm: *svm}}}}
  - {name: is09_xgboost, config: ../baselines/xgboost.yaml, reported: [IS09, XGBoost]}
  - name: is09_stacking
    reported: [IS09, Stacking]
    data: {channels: {speech: {features: [*is09], learners: *six, meta: *meta}}}
  - name: is09_att_stacking
    reported: [IS09, ATT_Stacking]
    data: {channels: {speech: {features: [*is09], learners: *six}}}
    model: {init_args: {heads: {speech: *head}}}
  - name: fppc_svm
    reported: [FPPC, SVM]
    data: {channels: {paralanguage: {features: [*fppc], learners: {svm: *svm}}}}
  - name: fppc_xgboost
    reported: [FPPC, XGBoost]
    data: {channels: {paralanguage: {features: [*fppc], learners: {xgboost: *xgboost}}}}
  - name: fppc_stacking
    reported: [FPPC, Stacking]
    data: {channels: {paralanguage: {features: [*fppc], learners: *six, meta: *meta}}}
  - name: fppc_att_stacking
    reported: [FPPC, ATT_Stacking]
    data: {channels: {paralanguage: {features: [*fppc], learners: *six}}}
    model: {init_args: {heads: {paralanguage: *head}}}
  - name: joined_svm
    reported: [IS09+FPPC, SVM]
    data: {channels: {joined: {features: [*is09, *fppc], learners: {svm: *svm}}}}
  - name: joined_xgboost
    reported: [IS09+FPPC, XGBoost]
    data: {channels: {joined: {features: [*is09, *fppc], learners: {xgboost: *xgboost}}}}
  - name: joined_stacking
    reported: [IS09+FPPC, Stacking]
    data: {channels: {joined: {features: [*is09, *fppc], learners: *six, meta: *meta}}}
  - name: joined_att_stacking
    reported: [IS09+FPPC, ATT_Stacking]
    data: {channels: {joined: {features: [*is09, *fppc], learners: *six}}}
    model: {init_args: {heads: {joined: *head}}}

  # The rest of Table 6
  - name: fppc_gbdt
    reported: [FPPC, GBDT]
    data: {channels: {paralanguage: {features: [*fppc], learners: {gbdt: *gbdt}}}}
  - name: fppc_knn
    reported: [FPPC, KNN]
    data: {channels: {paralanguage: {features: [*fppc], learners: {knn: *knn}}}}
  - name: fppc_random_forest
    reported: [FPPC, RF]
    data: {channels: {paralanguage: {features: [*fppc], learners: {random_forest: *random_forest}}}}
  - name: fppc_extra_trees
    reported: [FPPC, ExtraTrees]
    data: {channels: {paralanguage: {features: [*fppc], learners: {extra_trees: *extra_trees}}}}
  - name: fppc_lightgbm
    reported: [FPPC, LightGBM]
    data: {channels: {paralanguage: {features: [*fppc], learners: {lightgbm: *lightgbm}}}}
  - {name: fppc_lstm, config: ../baselines/lstm_fppc.yaml, reported: [FPPC, LSTM]}

  # The rest of Table 7
  - {name: is09_lstm, config: ../baselines/lstm.yaml, reported: [IS09, LSTM]}
  - {name: is09_blstm, config: ../baselines/blstm.yaml, reported: [IS09, BLSTM]}
  - {name: is09_cnn1d, config: ../baselines/cnn1d.yaml, reported: [IS09, 1D-CNN]}
  - name: is09_gbdt
    reported: [IS09, GBDT]
    data: {channels: {speech: {features: [*is09], learners: {gbdt: *gbdt}}}}
  - name: is09_random_forest
    reported: [IS09, RF]
    data: {channels: {speech: {features: [*is09], learners: {random_forest: *random_forest}}}}

  # The rest of Table 8
  - {config: ../baselines/resnet_lstm.yaml, reported: [ResNet-18, LSTM]}

  # Not in the paper
  - {config: ../baselines/lstm_frames.yaml}
  - {config: ../baselines/blstm_frames.yaml}
  - {config: ../baselines/cnn1d_frames.yaml}
