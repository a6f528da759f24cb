"""Outputs and gradients on the device, in float32 and bfloat16, against the CPU's in float32."""

from typing import Any

import numpy as np

from benchmarks import summary
from benchmarks.device import Effort
from benchmarks.machine import set_up_jax

NAMES = (*summary.TITLES, "fine_tuning", "distances")
# Relative to the CPU's norm. TF32 would miss the first. A gradient also moves where rounding flips a ReLU or a maximum.
_TOLERANCES = {"float32": {"outputs": 1e-4, "gradients": 1e-2}, "bfloat16": {"outputs": 0.05, "gradients": 0.3}}
_BATCH = 2


def check(name: str, effort: Effort) -> dict[str, Any]:
    set_up_jax()
    import jax

    from harjax.ops.backend import targeting

    compute = _distances if name == "distances" else _Results(name, effort.rehearsal)
    with targeting(jax.devices("cpu")[:1]), jax.default_device(jax.devices("cpu")[0]):
        expected = compute("float32")
    errors, wrong = {}, []
    for dtype in ("float32",) if name in ("distances", "light_pose") else _TOLERANCES:
        for kind, found in compute(dtype).items():
            error = np.linalg.norm(found - expected[kind]) / np.linalg.norm(expected[kind])
            errors[f"{dtype} {kind}"] = float(error)
            wrong += [] if error <= _TOLERANCES[dtype][kind] else [f"{dtype} {kind}"]
    said = ", ".join(f"{what} {error:.1e}" for what, error in errors.items())
    return {"errors": errors, "summary": said, "problem": f"too far from the CPU: {wrong} ({said})" if wrong else None}


class _Results:
    """Of the programs that `predict` and `train` run."""

    def __init__(self, name: str, is_small: bool) -> None:
        from benchmarks import networks
        from harjax import models

        def fine_tuning(dtype: Any) -> Any:
            encoder = models.VisionTransformer(networks.DINOV2_S, dtype, train_blocks=2, remat=True)
            return models.ActionNetwork(encoder, models.MeanHead(networks.CLASSES), accumulate=2)

        tuned = networks.Network(fine_tuning, (2, 224, 224, 3), _BATCH)
        self._network = tuned if name == "fine_tuning" else networks.NETWORKS[name]
        self._network = self._network.small() if is_small else self._network
        self._variables = self._network.variables()

    def __call__(self, dtype: str) -> dict[str, np.ndarray]:
        import jax

        from harjax.training.settings import TrainSettings
        from harjax.training.trainer import Trainer
        from harjax.workflows.workload import Training, repeating_feed

        network, batch = self._network, self._network.batch(_BATCH)
        found = {"outputs": np.stack(list(network.scorer(self._variables, dtype, _BATCH)(batch["frames"])))}
        if network.trains:
            module: Any = network.build(dtype)
            trainer = Trainer(module, TrainSettings(batch_size=_BATCH, optimizer="sgd"), network.shape)
            training = Training(trainer, self._variables, repeating_feed(trainer, batch["frames"], batch["labels"]))
            training()
            momentum = training.state.optimizer[1]  # which after one step is the gradient
            found["gradients"] = np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(momentum)])
        return found


def _distances(dtype: str) -> dict[str, np.ndarray]:
    from harjax.ops.distances import RowGallery, SequenceGallery

    rng, found = np.random.default_rng(0), []
    rows, sequences = rng.random((5000, 108), np.float32), [rng.random((n, 108), np.float32) for n in range(20, 60)]
    for distance in ("euclidean", "chi_squared"):
        found.append(RowGallery(rows[40:], distance).nearest(rows[:40], 5, np.ones(len(rows) - 40, bool))[0])
        found.append(SequenceGallery(sequences, distance).distances(rows[:50], np.ones(len(sequences), bool)))
    return {"outputs": np.concatenate([each.ravel() for each in found])}
