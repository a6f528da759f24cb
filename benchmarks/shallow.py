"""The shallow networks against scikit-learn's L-BFGS MLP, on a run's embeddings: python -m benchmarks.shallow RUN"""

import argparse
import statistics
import time
import warnings
from pathlib import Path

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from harjax.process import tune_for_cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("--seeds", type=int, default=7)
    options = parser.parse_args()
    tune_for_cpu()
    from harjax.data import Dataset
    from harjax.inference.model import load
    from harjax.methods.shallow import ShallowClassifier
    from harjax.runs.own_data import find_own_data, find_videos
    from harjax.workflows.refit import PAPER_NETWORKS

    model = load(options.run)
    dataset, classes = Dataset(find_own_data(model.run, options.run)), len(model.classes)
    sides = (find_videos(side, dataset.usable(model.run.streams))[0] for side in (model.run.train, model.run.test))
    (train, train_labels), (test, test_labels) = (model.training_set(dataset, videos).stacked() for videos in sides)
    penalty = getattr(model.run.recipe.classifier, "penalty", ShallowClassifier.penalty)
    warnings.simplefilter("ignore", ConvergenceWarning)

    print(f"{train.shape} embeddings; mean accuracy by window, and median seconds, of {options.seeds} seeds")
    print("\n| | harjax | scikit-learn | harjax, s | with compiling, s | scikit-learn, s |\n|---|---|---|---|---|---|")
    for name, widths in PAPER_NETWORKS.items():
        settings, ours, theirs = ShallowClassifier(widths=widths, penalty=penalty), [], []
        for seed in range(options.seeds):
            start = time.perf_counter()
            params = settings.fit(train, train_labels, classes, seed)
            seconds = time.perf_counter() - start
            answers = settings.probabilities(params, test, classes).argmax(1)
            ours.append((np.mean(answers == test_labels), seconds))

            network = MLPClassifier(
                widths, solver="lbfgs", alpha=penalty, max_iter=settings.iterations, random_state=seed
            )
            start = time.perf_counter()
            peer = make_pipeline(StandardScaler(), network).fit(train, train_labels)
            seconds = time.perf_counter() - start
            theirs.append((peer.score(test, test_labels), seconds))
            time.sleep(0.2)  # its threads stop spinning
        (our_scores, our_times), (their_scores, their_times) = (zip(*rows, strict=True) for rows in (ours, theirs))
        print(
            f"| {name} | {np.mean(our_scores):.1%} | {np.mean(their_scores):.1%} | {statistics.median(our_times):.2f} "
            f"| {our_times[0]:.2f} | {statistics.median(their_times):.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
