"""A training step of transformers' WhisperForAudioClassification beside FinetuneModule's.

Usage: finetune_step.py AUDIO_DIRECTORY. Prints the median seconds of each, transformers' first.

Both train all of whisper-base's layers with fused AdamW on the same clips, on a GPU in bfloat16 if
there is one. transformers gets its spectrograms ready-made; parafuse computes them in the step.
"""

import random
import statistics
import sys
import time
from pathlib import Path

import torch
import transformers

from parafuse.channels.specification import ModelSpecification
from parafuse.features import Recording, Waveform
from parafuse.io.audio import SAMPLE_RATE, load_audio
from parafuse.networks.sequence_encoders import PaddedSequences
from parafuse.training import FinetuneModule

MODEL = "openai/whisper-base"
CLASS_COUNT = 8
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH_SIZE, STEP_COUNT = (16, 12) if DEVICE == "cuda" else (4, 3)


def measure_step_seconds(model, compute_loss, batches):
    """Return the median time of a step in the second pass over `batches` (on a CPU, the first)."""
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer, seconds = torch.optim.AdamW(parameters, 1e-5, fused=True), []
    for batch in (batches if DEVICE == "cuda" else batches[:1]) + batches:
        start = time.perf_counter()
        with torch.autocast(DEVICE, torch.bfloat16, enabled=DEVICE == "cuda"):
            loss = compute_loss(batch)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()  # waits for the device
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[-len(batches) :])


def measure_transformers(batches, targets):
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(MODEL)
    model = transformers.WhisperForAudioClassification.from_pretrained(
        MODEL, num_labels=CLASS_COUNT, use_weighted_layer_sum=True, dtype="float32"
    )
    model.to(DEVICE).train()
    options = {"sampling_rate": SAMPLE_RATE, "return_tensors": "pt"}
    inputs = [extractor(batch, **options).input_features.to(DEVICE) for batch in batches]
    return measure_step_seconds(model, lambda batch: model(batch, labels=targets).loss, inputs)


def measure_parafuse(batches, targets):
    labels, module = [*map(str, range(CLASS_COUNT))], FinetuneModule(MODEL, depth=None)
    module.configure_network(ModelSpecification(labels, {"a": []}, {}, {"a": 1}, ["a"]))
    module.network.unfreeze_top_layers(len(module.network.encoder.layers))
    module.to(DEVICE).train()
    inputs = []
    for batch in batches:
        waveforms = [torch.from_numpy(Waveform()(Recording(signal, None))) for signal in batch]
        values = torch.nn.utils.rnn.pad_sequence(waveforms, batch_first=True)
        lengths = torch.tensor([len(waveform) for waveform in waveforms])
        inputs.append([PaddedSequences(values.to(DEVICE), lengths.to(DEVICE))])
    return measure_step_seconds(
        module, lambda batch: module.compute_loss(module(batch), targets), inputs
    )


def main(directory):
    paths = sorted(path for path in Path(directory).rglob("*") if path.suffix in (".flac", ".wav"))
    signals = [load_audio(path) for path in random.Random(0).sample(paths, BATCH_SIZE * STEP_COUNT)]
    batches = [signals[index::STEP_COUNT] for index in range(STEP_COUNT)]
    targets = torch.arange(BATCH_SIZE, device=DEVICE) % CLASS_COUNT
    print(f"\n{measure_transformers(batches, targets)} {measure_parafuse(batches, targets)}")


if __name__ == "__main__":
    main(sys.argv[1])
