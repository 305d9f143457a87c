# An LSTM on IS09's frame-level descriptors.
data:
  channels:
    speech:
      features:
        - class_path: parafuse.features.IS09Frames
  batch_size: 32

model:
  class_path: parafuse.training.LSTM
  init_args: {hidden: 128, learning_rate: 0.005, dropout: 0.5, input_dropout: 0.25, offset_noise: 1.2}

trainer:
  max_epochs: 80
  gradient_clip_val: 1.0
