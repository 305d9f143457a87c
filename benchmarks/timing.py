"""Wall time and peak memory of whole processes."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
TRAIN_SCRIPT = BENCHMARK_DIRECTORY.parent / "train.py"


class BenchmarkRunner:
    """Runs commands in one directory with one cache, and prints a Markdown row for each."""

    def __init__(self, directory, title):
        self.directory, self.output = Path(tempfile.mkdtemp(dir=directory)), ""
        self.environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
        self.reset_cache()
        print(f"\n### {title}\n\n| Run | Seconds | Peak MB |\n|---|--:|--:|", flush=True)

    def reset_cache(self):
        self.environment["PARAFUSE_CACHE"] = tempfile.mkdtemp(dir=self.directory)

    def run_parafuse(self, name, *arguments):
        return self.run_python(name, TRAIN_SCRIPT, *arguments)

    def run_peer(self, name, script, *arguments):
        return self.run_python(name, BENCHMARK_DIRECTORY / "peers" / script, *arguments)

    def run_python(self, name, *arguments, interpreter=sys.executable):
        """Run `arguments`, and return the seconds. A setup run has an empty `name`, and no row."""
        command, log_path = (
            [str(part) for part in (interpreter, *arguments)],
            self.directory / "log.txt",
        )
        with log_path.open("w") as file:
            start, peak_bytes = time.perf_counter(), 0
            options = {
                "cwd": self.directory,
                "env": self.environment,
                "stdout": file,
                "stderr": file,
            }
            process = psutil.Popen(command, **options)
            while process.poll() is None:
                peak_bytes = max(peak_bytes, _measure_memory(process))
                with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
                    process.wait(0.1)
            seconds = time.perf_counter() - start
        self.output = log_path.read_text()
        if process.returncode:
            sys.exit(f"{command} failed:\n{self.output[-3000:]}")
        if name:
            print(f"| {name} | {seconds:.2f} | {peak_bytes / 1e6:,.0f} |", flush=True)
        return seconds

    def print_ratio(self, name, numerator, denominator):
        print(f"| **{name}** | **{numerator / denominator:.2f}x** | |", flush=True)


def _measure_memory(process):
    """Return the resident bytes of `process` and its children, with shared pages in each."""
    with suppress(psutil.Error):
        return sum(p.memory_info().rss for p in [process, *process.children(recursive=True)])
    return 0
