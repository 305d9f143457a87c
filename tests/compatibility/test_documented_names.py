"""Every Python name that the documentation shows, or that release 0.1.0's showed, resolves."""

import pkgutil
import re

import pytest

from helpers import ROOT

RELEASED_NAMES = """
    parafuse.Detector.load parafuse.Detector.detect parafuse.Event parafuse.InputError
    parafuse.Recognizer.load parafuse.Recognizer.recognize parafuse.Recognizer.timeline
    parafuse.annotations.read_events parafuse.annotations.write_events
    parafuse.cluster.using_cluster parafuse.features.FPPC parafuse.features.IS09
    parafuse.features.IS09Frames parafuse.features.Recording.speech
    parafuse.networks.encoders.EncoderStatistics parafuse.networks.resnet.ResNet18
    parafuse.training.BLSTM parafuse.training.CNN1D parafuse.training.LSTM.deployed
    parafuse.training.DetectorModule parafuse.training.EmotionDataModule
    parafuse.training.FusionModule.deployed
""".split()  # noqa: SIM905
DOTTED_NAME = re.compile(r"(?<![\w./])parafuse(?:\.[A-Za-z_]\w*)+")
FROM_IMPORT = re.compile(r"^from (parafuse[\w.]*) import (.+)$", re.MULTILINE)


def find_documented_names():
    paths = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("configs/**/*.yaml")]
    text = "\n".join(path.read_text(encoding="utf-8") for path in paths)
    imported = [
        f"{module}.{name.strip()}"
        for module, names in FROM_IMPORT.findall(text)
        for name in names.split(",")
    ]
    return [*DOTTED_NAME.findall(text), *imported]


@pytest.mark.parametrize("name", sorted({*RELEASED_NAMES, *find_documented_names()}))
def test_name_resolves(name):
    assert pkgutil.resolve_name(name) is not None
