# An LSTM on FPPC's two steps, durations then counts, as in the paper's Table 6.
data:
  channels:
    paralanguage:
      features:
        - class_path: parafuse.features.FPPC
  batch_size: 32

model:
  class_path: parafuse.training.LSTM
  init_args: {vector_steps: 2, offset_noise: 0.2}

trainer:
  max_epochs: 60
  gradient_clip_val: 1.0
