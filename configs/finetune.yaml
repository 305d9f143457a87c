# Fine-tunes whisper-base on waveforms. It does not use openSMILE.
#   python train.py fit --config configs/finetune.yaml --data.corpus MANIFEST
seed_everything: 0

data:
  channels:
    speech:
      features:
        - class_path: parafuse.features.Waveform
  batch_size: 16

model:
  class_path: parafuse.training.FinetuneModule
  init_args:
    encoder: openai/whisper-base

trainer:
  max_epochs: 10
  gradient_clip_val: 1.0
