"""The paper's config on real speech, one fold each."""

import json
import subprocess
import sys


def fit_and_test(parafuse, logs, corpus):
    parafuse("fit", "--config", "paper", "--data.corpus", corpus)
    parafuse("test", "--config", "paper", "--data.corpus", corpus)
    scores = json.loads((logs / "version_0/test_scores.json").read_text())["scores"]
    return {name: values["uar"] for name, values in scores.items()}


def test_emodb(parafuse, logs, shared):
    uar = fit_and_test(parafuse, logs, f"emodb:{shared}/corpora/emodb")
    assert list(uar) == ["speech", "fused"]
    assert uar["fused"] == uar["speech"] > 0.45


def test_spliced_benchmark(parafuse, logs, shared, tmp_path):
    subprocess.run([sys.executable, shared / "tools/splice_dialogues.py", "spliced"], check=True)
    uar = fit_and_test(parafuse, logs, tmp_path / "spliced/manifest.csv")
    assert uar["fused"] > uar["speech"] > 0.4
