# Our most accurate system: whisper-small for the speech, fused with event counts where known.
# It does not use openSMILE. The first run downloads the encoder.
#   python train.py fit --config configs/best.yaml --data.corpus MANIFEST
seed_everything: 0

data:
  channels:
    speech:
      features:
        - class_path: parafuse.networks.encoders.EncoderStatistics
          init_args:
            model: openai/whisper-small
            layers: [3, 4, 5, 6, 7, 8, 9]
      learners:
        ridge:
          class_path: sklearn.pipeline.Pipeline
          init_args:
            steps:
              - [scale, {class_path: sklearn.preprocessing.StandardScaler}]
              - - ridge
                - class_path: sklearn.linear_model.RidgeClassifier
                  # About 0.3 times the number of features.
                  init_args: {alpha: 3000, class_weight: balanced}
    paralanguage:
      features:
        - class_path: parafuse.features.FPPC
          init_args: {parts: [counts]}
      learners:
        logistic:
          class_path: sklearn.pipeline.Pipeline
          init_args:
            steps:
              - [scale, {class_path: sklearn.preprocessing.StandardScaler}]
              - - logistic
                - class_path: sklearn.linear_model.LogisticRegression
                  init_args: {class_weight: balanced, max_iter: 1000}

model:
  class_path: parafuse.training.FusionModule
  init_args:
    fusion: product
    temperatures: true

trainer:
  max_epochs: 20
