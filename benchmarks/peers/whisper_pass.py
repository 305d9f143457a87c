"""transformers' padded Whisper encoder beside parafuse, in one process and without loading times.

Usage: whisper_pass.py features|detect AUDIO... Prints the seconds of each, transformers' first.
"""

import sys
import time

import torch
import transformers

from parafuse import Detector
from parafuse.features import Recording
from parafuse.io.audio import SAMPLE_RATE, load_audio
from parafuse.networks.encoders import EncoderStatistics

MODEL = "openai/whisper-base"


def main(job, paths):
    signals = [load_audio(path) for path in paths]
    extractor = transformers.WhisperFeatureExtractor.from_pretrained(MODEL)
    encoder = transformers.WhisperModel.from_pretrained(MODEL, dtype="float32").encoder
    tool = EncoderStatistics(MODEL) if job == "features" else Detector.load()

    @torch.inference_mode()
    def run_transformers(signals):
        for signal in signals:
            for offset in range(0, len(signal), 30 * SAMPLE_RATE):
                window = extractor(
                    signal[offset : offset + 30 * SAMPLE_RATE],
                    sampling_rate=SAMPLE_RATE,
                    return_tensors="pt",
                )
                encoder(window.input_features, output_hidden_states=True)

    def run_parafuse(signals):
        if job == "features":
            return tool.many([Recording(signal, None) for signal in signals])
        return [tool.detect(signal, SAMPLE_RATE) for signal in signals]

    seconds = []
    for run in (run_transformers, run_parafuse):
        run([signals[0][:SAMPLE_RATE]])
        start = time.perf_counter()
        run(signals)
        seconds.append(time.perf_counter() - start)
    print(f"\n{seconds[0]} {seconds[1]}")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
