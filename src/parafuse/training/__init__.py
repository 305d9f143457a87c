"""The LightningDataModules, LightningModules and callbacks."""

from parafuse.training.detector.datamodule import DetectorDataModule
from parafuse.training.detector.module import DetectorModule
from parafuse.training.emotion.baselines import BLSTM, CNN1D, LSTM
from parafuse.training.emotion.datamodule import EmotionDataModule
from parafuse.training.emotion.finetune_learner import FinetuneLearner
from parafuse.training.emotion.finetune_module import FinetuneModule
from parafuse.training.emotion.fusion_module import FusionModule

__all__ = [
    "BLSTM",
    "CNN1D",
    "LSTM",
    "DetectorDataModule",
    "DetectorModule",
    "EmotionDataModule",
    "FinetuneLearner",
    "FinetuneModule",
    "FusionModule",
]
