# XGBoost on IS09: the paper's speech channel alone.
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
