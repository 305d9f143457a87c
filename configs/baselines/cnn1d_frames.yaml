# A 1D-CNN on IS09's frame-level descriptors.
data:
  channels:
    speech:
      features:
        - class_path: parafuse.features.IS09Frames
  batch_size: 32

model:
  class_path: parafuse.training.CNN1D
  init_args: {layers: 2, frames_per_step: 2, dropout: 0.1, input_dropout: 0.0, offset_noise: 1.4}

trainer:
  max_epochs: 80
  gradient_clip_val: 1.0
