import numpy as np
import timm
import torch

from parafuse.features import Recording
from parafuse.networks import resnet
from parafuse.samples import Event

from helpers import create_tone


def test_speech_and_vocalisations_have_separate_embeddings(monkeypatch, request):
    create_model = timm.create_model
    torch.manual_seed(0)
    monkeypatch.setattr(
        timm, "create_model", lambda name, pretrained, **kwargs: create_model(name, **kwargs)
    )
    resnet._load_network.cache_clear()
    request.addfinalizer(resnet._load_network.cache_clear)
    signal, events = create_tone(6).astype("f"), (Event(1, 2, "laugh"),)
    before = resnet.ResNet18()(Recording(signal, events))
    signal[16000:32000] = create_tone(1, 900)
    after = resnet.ResNet18()(Recording(signal, events))
    assert before.shape == (2, 1024)
    assert not before[1, 512:].any()
    np.testing.assert_array_equal(after[:, :512], before[:, :512])
    assert not np.allclose(after[0, 512:], before[0, 512:])
    assert resnet.ResNet18()(Recording(signal, None)) is None
