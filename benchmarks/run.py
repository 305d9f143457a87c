"""Time each command and Python call, against a peer or a lower bound. Use an idle machine."""

import argparse
import os
import tempfile
from pathlib import Path

import torch

from against_nkululeko import benchmark_nkululeko
from inputs import read_speech, write_corpus, write_recording
from timing import BenchmarkRunner

MODEL_PATH = "lightning_logs/version_0/model.parafuse"
API_SCRIPT = """
import pathlib, sys, parafuse
recognizer = parafuse.Recognizer.load(sys.argv[1])
for path in pathlib.Path(sys.argv[2]).iterdir():
    path.suffix == ".csv" or recognizer.recognize(path)
"""
SHAPES = {
    "100 clips of 1 s": {"clips": 100},
    "100 clips of 0.5 s, 2 emotions": {"clips": 100, "seconds": 0.5, "emotions": 2},
    "300 clips of 1 s, 30 emotions": {"clips": 300, "emotions": 30},
    "100 clips of 3 s, 48 kHz stereo MP3": {"clips": 100, "seconds": 3, "suffix": ".mp3"},
}
# Whether the features are cached first, and further options. The epochs are fixed in number.
GPU_FITS = {
    "paper": (True,),
    "baselines/blstm_frames": (True, "--trainer.max_epochs", 15),
    "baselines/cnn1d_frames": (True, "--trainer.max_epochs", 15),
    "fast": (False,),
    "detector": (False, "--trainer.max_epochs", 1),
}


def benchmark_start(options):
    runner = BenchmarkRunner(options.work_directory, "Starting")
    runner.run_parafuse("--help", "--help")
    ravdess = options.data / "corpora/ravdess"
    baseline_seconds = runner.run_peer("decoding RAVDESS", "plain_clips.py", "decode", ravdess)
    runner.print_ratio(
        "check / decoding",
        runner.run_parafuse("check, cold", "check", f"ravdess:{ravdess}"),
        baseline_seconds,
    )
    runner.run_parafuse("check, cached", "check", f"ravdess:{ravdess}")


def benchmark_paper(options):
    runner = BenchmarkRunner(options.work_directory, "The paper's system on one fold")
    spliced = write_spliced_corpus(runner, options)
    fit = "fit", "--config", "paper", "--data.corpus", spliced
    import_seconds = runner.run_python("import lightning", "-c", "import lightning")
    baseline_seconds = runner.run_peer("floor", "paper_floor.py", spliced)
    runner.run_peer("plain script", "plain_study.py", spliced, "paper")
    runner.print_ratio("fit / floor", runner.run_parafuse("fit, cold", *fit), baseline_seconds)
    runner.print_ratio("fit / import", runner.run_parafuse("fit, cached", *fit), import_seconds)
    runner.run_parafuse("test", "test")
    runner.run_parafuse("export", "export", "lightning_logs/version_0/checkpoints/last.ckpt")


def benchmark_tables(options):
    runner = BenchmarkRunner(options.work_directory, "Tables 5 and 6 without networks")
    spliced = write_spliced_corpus(runner, options)
    rows = "*_svm", "*_xgboost", "*_stacking", "fppc_*"
    study = "compare", "studies/paper_tables", "--corpus", spliced, "--skip", "*_att_*", "*lstm"
    own_seconds = runner.run_parafuse("compare, cold", *study, "--only", *rows)
    runner.run_parafuse("compare, cached", *study, "--only", *rows)
    runner.run_parafuse("compare, one more system", *study, "--only", *rows, "is09_cnn1d")
    runner.print_ratio(
        "script / compare",
        runner.run_peer("plain script", "plain_study.py", spliced, "tables"),
        own_seconds,
    )


def benchmark_encoders(options):
    runner = BenchmarkRunner(
        options.work_directory, "Against transformers' whisper-base, without loading"
    )
    emodb = sorted((options.emodb / "wav").iterdir())
    clips = write_corpus(runner.directory / "clips", options.speech, 40, seconds=3).parent
    jobs = {
        "features of every fifth EmoDB clip": ("features", *emodb[::5]),
        "detect, 40 clips of 3 s": ("detect", *clips.glob("*.wav")),
        "detect, 30 minutes": (
            "detect",
            write_recording(runner.directory / "a.wav", options.speech, 30),
        ),
    }
    for name, arguments in jobs.items():
        runner.run_peer("", "whisper_pass.py", *arguments)
        peer_seconds, own_seconds = map(float, runner.output.split()[-2:])
        runner.print_ratio(
            f"{name}: {peer_seconds:.1f} s / {own_seconds:.1f} s", peer_seconds, own_seconds
        )


def benchmark_recordings(options):
    runner = BenchmarkRunner(options.work_directory, "Long recordings")
    runner.run_parafuse(
        "", "fit", "--config", "baselines/xgboost", "--data.corpus", f"emodb:{options.emodb}"
    )
    minutes_by_name = {"12.wav": 12, "120.wav": 120, "30.mp3": 30, "0.wav": 0.05}
    short, long, mp3, clip = (
        write_recording(runner.directory / n, options.speech, minutes_by_name[n])
        for n in minutes_by_name
    )
    timeline = "recognize", MODEL_PATH, "--timeline"
    short_seconds = runner.run_parafuse("timeline, 12 minutes", *timeline, short)
    runner.print_ratio(
        "2 hours / 12 minutes",
        runner.run_parafuse("timeline, 2 hours", *timeline, long),
        short_seconds,
    )
    runner.run_peer("decoding these", "plain_clips.py", "decode", runner.directory)
    runner.run_parafuse("timeline, 30 minutes of stereo MP3", *timeline, mp3)
    runner.run_parafuse("the same with --html", *timeline, mp3, "--html", "page.html")
    runner.run_parafuse("detect, 3 s, first use", "detect", clip)
    runner.run_parafuse("detect, 3 s", "detect", clip)
    runner.run_parafuse("detect, 30 minutes of stereo MP3", "detect", mp3)


def benchmark_shapes(options):
    for title, shape in SHAPES.items():
        time_commands(options, title, shape)


def benchmark_scale(options):
    small, large = (
        time_commands(options, f"{n:,} clips of 1 s", {"clips": n}) for n in (1500, 15_000)
    )
    print("\nGrowth:", ", ".join(f"{name} {large[name] / small[name]:.1f}x" for name in small))


def benchmark_gpu(options):
    runner = BenchmarkRunner(
        options.work_directory,
        f"{torch.cuda.get_device_name()} against the CPU, on 1,500 clips of 3 s",
    )
    manifest = write_corpus(runner.directory / "corpus", options.speech, 1500, seconds=3)
    for config, (cached, *settings) in GPU_FITS.items():
        fit, seconds = ("fit", "--config", config, "--data.corpus", manifest, *settings), []
        if cached:
            runner.run_parafuse("", *fit, "--trainer.max_epochs", 1)
        for device, visible in (("CPU", ""), ("GPU", "0")):
            runner.environment["CUDA_VISIBLE_DEVICES"] = visible
            if not cached:
                runner.reset_cache()
            seconds.append(runner.run_parafuse(f"{config}, {device}", *fit))
        runner.print_ratio("CPU / GPU", *seconds)


def benchmark_finetune(options):
    runner = BenchmarkRunner(options.work_directory, "Fine-tuning whisper-base on RAVDESS")
    runner.run_peer("", "finetune_step.py", options.data / "corpora/ravdess")
    peer_seconds, own_seconds = map(float, runner.output.splitlines()[-1].split())
    print(f"| a step of transformers | {peer_seconds:.3f} | |\n| a step | {own_seconds:.3f} | |")
    runner.print_ratio("transformers / parafuse", peer_seconds, own_seconds)


def write_spliced_corpus(runner, options):
    runner.run_python("", options.data / "tools/splice_dialogues.py", "spliced")
    return runner.directory / "spliced/manifest.csv"


def time_commands(options, title, shape):
    runner = BenchmarkRunner(options.work_directory, title)
    manifest = write_corpus(runner.directory / "corpus", options.speech, **shape)
    runner.run_parafuse("", "detect", next(manifest.parent.glob("0.[wm]*")))
    runner.run_peer("floor: decoding", "plain_clips.py", "decode", manifest.parent)
    runner.run_peer("floor: decoding and IS09, one core", "plain_clips.py", "is09", manifest.parent)
    fit = "fit", "--config", "large", "--data.corpus", manifest
    commands = {
        "check": ("check", manifest),
        "fit": fit,
        "fit, cached": fit,
        "test": ("test",),
        "compare": ("compare", "baselines/xgboost", "--corpus", manifest),
        "detect": ("detect", manifest.parent),
        "recognize": ("recognize", MODEL_PATH, manifest.parent),
    }
    seconds = {name: runner.run_parafuse(name, *command) for name, command in commands.items()}
    if shape["clips"] < 10_000:  # it is the code that the command runs
        runner.run_python("Recognizer in Python", "-c", API_SCRIPT, MODEL_PATH, manifest.parent)
    return seconds


BENCHMARKS = {
    function.__name__.removeprefix("benchmark_"): function
    for function in (
        benchmark_start,
        benchmark_paper,
        benchmark_tables,
        benchmark_encoders,
        benchmark_finetune,
        benchmark_recordings,
        benchmark_shapes,
        benchmark_scale,
        benchmark_nkululeko,
        benchmark_gpu,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(BENCHMARKS)}; by default all")
    parser.add_argument("--data", type=Path, default=os.environ.get("PARAFUSE_TEST_DATA"))
    parser.add_argument("--nkululeko", metavar="PYTHON", help="the interpreter of its own venv")
    options = parser.parse_args()
    if not options.data or set(options.parts) - BENCHMARKS.keys():
        parser.error("give known parts, and the test data directory as --data")
    options.data = options.data.resolve()
    options.emodb = options.data / "corpora/emodb"
    options.speech = read_speech(options.emodb)
    is_available = {"nkululeko": options.nkululeko, "gpu": torch.cuda.is_available()}
    for name in options.parts or [part for part in BENCHMARKS if is_available.get(part, True)]:
        with tempfile.TemporaryDirectory() as options.work_directory:
            BENCHMARKS[name](options)


if __name__ == "__main__":
    main()
