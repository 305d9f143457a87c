# A 1D-CNN on IS09's utterance vector, as in the paper's Table 7.
data:
  channels:
    speech:
      features:
        - class_path: parafuse.features.IS09
  batch_size: 32

model:
  class_path: parafuse.training.CNN1D
  init_args: {vector_steps: 32, hidden: 32, layers: 2, input_dropout: 0.3}

trainer:
  max_epochs: 60
  gradient_clip_val: 1.0
