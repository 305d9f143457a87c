# fast.yaml with one ingredient changed at a time. `with_is09` uses openSMILE.
#   parafuse compare configs/studies/ingredients.yaml --corpus MANIFEST --out DIR
reference: fast

definitions:
  encoder: &encoder parafuse.networks.encoders.EncoderStatistics
  ridge: &ridge
    ridge:
      class_path: sklearn.pipeline.Pipeline
      init_args:
        steps:
          - [scale, {class_path: sklearn.preprocessing.StandardScaler}]
          - - ridge
            - class_path: sklearn.linear_model.RidgeClassifier
              init_args: {alpha: 2000, class_weight: balanced}
  logistic: &logistic
    logistic:
      class_path: sklearn.pipeline.Pipeline
      init_args:
        steps:
          - [scale, {class_path: sklearn.preprocessing.StandardScaler}]
          - - logistic
            - class_path: sklearn.linear_model.LogisticRegression
              init_args: {class_weight: balanced, max_iter: 1000}
  speech: &speech
    features: [{class_path: *encoder, init_args: {model: openai/whisper-base}}]
    learners: *ridge
  counts: &counts
    features: [{class_path: parafuse.features.FPPC, init_args: {parts: [counts]}}]
    learners: *logistic

systems:
  - config: ../fast.yaml
  - name: entropy_fusion
    config: ../fast.yaml
    model: {init_args: {fusion: entropy}}
  - name: no_temperatures
    config: ../fast.yaml
    model: {init_args: {temperatures: false}}
  - name: paper_fppc
    config: ../fast.yaml
    data:
      channels:
        speech: *speech
        paralanguage: {features: [{class_path: parafuse.features.FPPC}], learners: *logistic}
  - name: with_is09
    config: ../fast.yaml
    data:
      channels:
        speech: *speech
        paralanguage: *counts
        is09: {features: [{class_path: parafuse.features.IS09}], learners: *logistic}
  - name: last_layer
    config: ../fast.yaml
    data:
      channels:
        speech:
          features: [{class_path: *encoder, init_args: {model: openai/whisper-base, layers: [6]}}]
          learners:
            ridge:
              class_path: sklearn.pipeline.Pipeline
              init_args:
                steps:
                  - [scale, {class_path: sklearn.preprocessing.StandardScaler}]
                  - - ridge
                    - class_path: sklearn.linear_model.RidgeClassifier
                      init_args: {alpha: 300, class_weight: balanced}
        paralanguage: *counts
