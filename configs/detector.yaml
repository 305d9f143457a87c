# The event detector: a small head on the lower layers of whisper-base.
#   python train.py fit --config configs/detector.yaml --data.corpus MANIFEST
seed_everything: 0

data:
  batch_size: 8

model:
  class_path: parafuse.training.DetectorModule
  init_args:
    encoder: openai/whisper-base
    depth: 3

trainer:
  max_epochs: 10
  gradient_clip_val: 1.0
