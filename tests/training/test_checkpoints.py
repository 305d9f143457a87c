from pathlib import Path

import numpy as np
import pytest
import torch
from lightning import Trainer

from parafuse.channels.pipeline import Partition
from parafuse.errors import InputError
from parafuse.samples import Sample
from parafuse.training import EmotionDataModule, FusionModule
from parafuse.training.checkpoints import read_checkpoint
from parafuse.training.emotion.datamodule import read_pipeline
from parafuse.training.emotion.datasets import ChannelDataset

from helpers import HEADS, edit_rows, get_batch


@pytest.fixture(scope="module")
def saved(fit_fusion, simulated, tmp_path_factory):
    trainer, path = (
        fit_fusion(simulated, epochs=2, batch_size=8),
        tmp_path_factory.mktemp("c") / "a.ckpt",
    )
    trainer.save_checkpoint(path)
    return trainer, path


@pytest.fixture
def no_fitting(monkeypatch):
    monkeypatch.setattr("parafuse.channels.stacking.fit_learners", None)


def test_resumed_run_ends_where_an_uninterrupted_one_does(fit_fusion, simulated, saved):
    uninterrupted = fit_fusion(simulated, epochs=5, batch_size=8).lightning_module.state_dict()
    resumed = fit_fusion(simulated, epochs=5, batch_size=8, ckpt_path=saved[1]).lightning_module
    torch.testing.assert_close(resumed.state_dict(), uninterrupted, rtol=0, atol=0)


def test_resuming_on_changed_training_samples_is_rejected(fit_fusion, manifest, saved):
    edit_rows(manifest, lambda row: row["path"] == "s02_anger_0.wav" and {"emotion": "neutral"})
    with pytest.raises(InputError, match="differ from the checkpoint's, in s02_anger_0"):
        fit_fusion(manifest, ckpt_path=saved[1])


@pytest.mark.parametrize(("command", "stage"), [("validate", "val"), ("test", "test")])
def test_fresh_objects_repeat_the_scores_without_fitting(
    saved, run_test, no_fitting, command, stage
):
    trainer, path = saved
    run_test(trainer)
    model = FusionModule(HEADS)
    getattr(Trainer(barebones=True, accelerator="cpu"), command)(model, EmotionDataModule(), path)
    assert model.outcomes[stage].scores() == trainer.lightning_module.outcomes[stage].scores()


def test_load_from_checkpoint_needs_no_data(saved):
    trainer, path = saved
    model = FusionModule.load_from_checkpoint(path, weights_only=True, map_location="cpu")
    assert model.specification.labels[:2] == ["anger", "frustration"]
    assert model.get_attention_weights() == trainer.lightning_module.get_attention_weights()


def test_invalid_checkpoint_is_rejected(saved, tmp_path):
    whole, path = saved[1].read_bytes(), tmp_path / "bad.ckpt"
    graph = saved[0].datamodule.pipeline.channels["speech"].learners[0].compressed_graph
    at = whole.index(graph) + 50
    for content in (b"", b"text", whole[:2000], whole[:at] + b"????" + whole[at + 4 :]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            read_checkpoint(path)
    for content in ({"state_dict": {}}, {"parafuse": Path()}, [1]):
        torch.save(content, path)
        with pytest.raises(InputError, match="not a parafuse checkpoint"):
            read_checkpoint(path)
    torch.save({"parafuse": {"format": 99}}, path)
    with pytest.raises(InputError, match="upgrade parafuse"):
        read_checkpoint(path)


def test_checkpoint_of_format_1_still_gives_its_probabilities():
    """Never regenerate these files: they stand for what users have stored."""
    directory = Path(__file__).parents[1] / "fixtures"
    checkpoint, stored = (
        read_checkpoint(directory / "format_1.ckpt"),
        np.load(directory / "format_1.npz"),
    )
    pipeline = read_pipeline(checkpoint)
    vectors = {str(index): vector for index, vector in enumerate(stored["fppc"])}
    samples = [Sample(sample_id, ()) for sample_id in vectors]
    partition = Partition(samples, pipeline.transform(samples, {"a": vectors, "b": vectors}))
    batch = get_batch(ChannelDataset(partition, pipeline.specification))
    model = FusionModule.load_from_checkpoint(directory / "format_1.ckpt", map_location="cpu")
    assert model.specification.labels == stored["labels"].tolist()
    fused = model(batch.inputs).to_probabilities()[0]
    np.testing.assert_allclose(fused.detach(), stored["fused"], atol=1e-5)
