"""The RAN paper's experiment, with the networks that it compares itself to."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn.metrics import f1_score
from sklearn.neural_network import MLPRegressor

from benchmarks.accuracy.bench import PAGE, Bench
from benchmarks.tables import DOCS, publish, show
from textsift.data.examples import Example, by_frequency, truth_of
from textsift.models.topic.model import PAPER, TopicOptions
from textsift.train.dataset import Dataset
from textsift.train.evaluation import prepared
from textsift.train.featurizer import Featurizer
from textsift.train.recipes import topic as recipe

CORPORA = ("reuters-10-en", "newsgroups-10-en")
RANKS = (20, 50, 100, 150, 250, 400)
METHODS = {
    "lms+ekf": "RAN: LMS, then EKF",
    "lms": "RAN: LMS alone",
    "ekf": "RAN: EKF alone",
    "rbf": "clustered RBF",
    "bp": "BP network",
}


@dataclass(frozen=True)
class Outcome:
    f_measure: float
    mean_absolute_error: float  # of the raw outputs, as in the paper
    units: int
    seconds: float


def trial(method: str, changes: dict[str, Any], training: Sequence[Example], test: Sequence[Example]) -> Outcome:
    """All methods get the same features and all the training rows."""
    torch.manual_seed(0)
    options = TopicOptions.model_validate(PAPER | changes | ({} if method in ("rbf", "bp") else {"learning": method}))
    known, unseen = (Featurizer(None).read(prepared(examples), options, True) for examples in (training, test))
    dataset = Dataset(training, known, by_frequency(training), torch.device("cpu"))
    model = recipe.build(options, dataset)
    features, inputs = recipe.features_of(model, known), recipe.features_of(model, unseen)
    targets, truth = (truth_of(examples, dataset.labels)[0].astype(float) for examples in (training, test))
    started = time.process_time()
    if method == "bp":
        units = 100
        network = MLPRegressor(
            hidden_layer_sizes=(units,),
            activation="logistic",
            learning_rate_init=0.01,
            tol=1e-6,
            max_iter=500,
            random_state=0,
        )
        outputs = network.fit(features, targets).predict(inputs)
    else:
        if method == "rbf":
            rbf = recipe.clustered(features, len(dataset.labels), options.samples)
            rbf.weights = np.linalg.lstsq(rbf.respond(features).basis, targets)[0]
        else:
            recipe.fit(model, dataset)
            rbf = model.network()
        outputs, units = rbf.respond(inputs).outputs, rbf.units
    f_measure = float(f1_score(truth.argmax(1), outputs.argmax(1), average="macro"))
    return Outcome(f_measure, float(np.abs(outputs - truth).mean()), units, time.process_time() - started)


def paper_topic(bench: Bench) -> None:
    rows = []
    scores = {name: [name] for name in METHODS.values()}
    figure = Figure(figsize=(6, 3.4), layout="constrained")
    axes = figure.subplots()
    for corpus in CORPORA:
        training, test = bench.examples(corpus, "train"), bench.examples(corpus, "test")
        for method, name in METHODS.items():
            o = trial(method, {}, training, test)
            scores[name].append(f"{o.f_measure:.3f}, {o.mean_absolute_error:.3f}")
            rows.append((corpus, name, o.units, f"{o.seconds:.1f}"))
        axes.plot(RANKS, [trial("lms+ekf", {"rank": k}, training, test).f_measure for k in RANKS], "o-", label=corpus)
    publish(PAGE, "paper-topic", ["F-measure, error", *CORPORA], scores.values())
    show("paper-topic costs", ["corpus", "network", "units", "training, CPU s"], rows)
    axes.set(xlabel="k, the singular vectors kept", ylabel="F-measure on the test file")
    axes.legend()
    axes.grid(alpha=0.3)
    figure.savefig(DOCS / "f-against-k.png", dpi=110)
