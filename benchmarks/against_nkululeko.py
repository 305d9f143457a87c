"""IS09 + XGBoost on EmoDB in parafuse and in nkululeko: leave-one-speaker-out, then inference."""

import re

from parafuse.corpora.registry import read_corpus
from parafuse.errors import ErrorCollector
from parafuse.io.tables import write_csv

from timing import BenchmarkRunner

# nkululeko's own IS09 setting crashes, so for the study a script extracts the features.
EXTRACTION_SCRIPT = """
import opensmile, pandas
smile = opensmile.Smile(opensmile.FeatureSet.IS09, num_workers=None)
smile.process_files(pandas.read_csv("emodb.csv").file).to_csv("is09.csv")
"""
EXPERIMENT_TEMPLATE = """
[EXP]
root = ./
name = {name}
runs = 1
epochs = 1
save = True
[DATA]
databases = ['emodb']
emodb = ./emodb.csv
emodb.type = csv
emodb.absolute_path = True
emodb.split_strategy = speaker_split
target = emotion
[FEATS]
{features}
[MODEL]
type = xgb
n_estimators = 200
max_depth = 5
learning_rate = 0.1
{extra_options}
"""
# It crashes in a warning about an unlisted feature set. Listing it lets `infer` do the same work.
IS09_LAUNCHER = """
import runpy, sys
from nkululeko.feat_extract.feats_opensmile import Opensmileset as features
features.AVAILABLE_FEATURE_SETS = [*features.AVAILABLE_FEATURE_SETS, "IS09"]
runpy.run_module("nkululeko." + sys.argv.pop(1), run_name="__main__")
"""
IMPORTED_FEATURES = "type = ['import']\nimport_file = ['./is09.csv']"


def benchmark_nkululeko(options):
    runner = BenchmarkRunner(options.work_directory, "Against nkululeko")
    corpus = f"emodb:{options.emodb}"
    samples = read_corpus(corpus, ErrorCollector()).samples
    rows = [(str(s.clips[0].path), s.emotion, f"s{s.speaker}") for s in samples]
    write_csv(runner.directory / "emodb.csv", [("file", "emotion", "speaker"), *rows])

    def run_peer(name, *arguments):
        return runner.run_python(name, *arguments, interpreter=options.nkululeko)

    def run_experiment(title, **settings):
        (runner.directory / "peer.ini").write_text(EXPERIMENT_TEMPLATE.format(**settings))
        return run_peer(title, "-c", IS09_LAUNCHER, "nkululeko", "--config", "peer.ini")

    own_seconds = runner.run_parafuse(
        "compare, cold", "compare", "baselines/xgboost", "--corpus", corpus
    )
    scores = re.findall(r"(?m)^xgboost .*", runner.output)
    peer_seconds = run_peer("IS09 for nkululeko", "-c", EXTRACTION_SCRIPT)
    peer_seconds += run_experiment(
        "nkululeko", name="study", features=IMPORTED_FEATURES, extra_options="logo = 10"
    )
    scores += re.findall(r".*UAR.*\d\d\d.*", runner.output)
    runner.print_ratio("nkululeko / compare", peer_seconds, own_seconds)
    runner.run_parafuse("", "fit", "--config", "baselines/xgboost", "--data.corpus", corpus)
    run_experiment("", name="model", features="type = ['os']\nset = IS09", extra_options="")
    run_peer("", "-c", IS09_LAUNCHER, "bundle", "--config", "peer.ini")
    for count in (1, 100):
        files, model = [row[0] for row in rows[:count]], "lightning_logs/version_0/model.parafuse"
        own_seconds = runner.run_parafuse(f"recognize, {count} files", "recognize", model, *files)
        infer = "-c", IS09_LAUNCHER, "infer", "model/export", "--file", *files
        runner.print_ratio(
            "infer / recognize", run_peer(f"nkululeko infer, {count} files", *infer), own_seconds
        )
    print("", *scores, sep="\n")
