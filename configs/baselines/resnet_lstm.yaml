# Table 8's other system: ResNet-18 features into an LSTM. Needs the resnet extra.
data:
  channels:
    segments:
      features:
        - class_path: parafuse.networks.resnet.ResNet18
  batch_size: 32

model:
  class_path: parafuse.training.LSTM
  init_args: {frames_per_step: 1, input_dropout: 0.3, learning_rate: 0.001}

trainer:
  max_epochs: 60
  gradient_clip_val: 1.0
