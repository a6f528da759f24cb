"""The training loop. Every host takes its share of each step, and the lead host alone reads and writes the run."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import jax

from harjax import buckets
from harjax.errors import HarjaxError
from harjax.parallel import hosts
from harjax.parallel.mesh import on_host
from harjax.process import deferred_stop
from harjax.progress import note, progress_bar
from harjax.training.checkpoints import CheckpointWriter, latest_step, restore_state
from harjax.training.dispatch import DISPATCH_SECONDS, Dispatcher, NotFiniteError, Row
from harjax.training.feed import Feed, StreamedFeed
from harjax.training.log import MetricsLog
from harjax.training.monitor import Monitor
from harjax.training.step import TrainState
from harjax.training.trainer import Trainer, schedule_of

_STEPS_BETWEEN_VOTES = 20  # on whether to save or stop, which hosts must do at the same step
_PROFILED = 5  # steps, after as many to warm up


def fit(
    trainer: Trainer,
    steps: int,
    first_variables: Callable[[bool], dict[str, Any]],
    open_feed: Callable[[TrainState, range], Feed],
    run: Path,
    checkpoint_seconds: float,
    profile: bool,
    decodes: bool,
) -> None:
    """Trains from the run's latest checkpoint to its last step.

    `first_variables` is told whether that resumes. `decodes` says whether the inputs are pictures from records.
    """
    if (start := hosts.gathered(latest_step(run))[0]) >= steps:
        note(f"{run} is already finished ({steps} steps).")
        return
    state = trainer.mesh.replicate(hosts.from_lead(_first_state(trainer, first_variables(start > 0), run, start)))
    # The first epoch is saved at once, so that a disk that cannot take it shows early.
    first_epoch = steps // trainer.settings.epochs

    with closing(open_feed(state, range(start, steps))) as feed, deferred_stop() as stop_signals, ExitStack() as stack:
        keeper, is_streamed = _Keeper(run, start, stack), isinstance(feed, StreamedFeed)
        with progress_bar("Training, streamed" if is_streamed else "Training", steps, start) as advance:
            monitor = Monitor(trainer.frames_per_step, first_epoch, is_streamed and decodes, advance)

            def report(rows: list[Row]) -> None:
                keeper.log(rows)
                monitor.add(rows)

            dispatcher = Dispatcher(trainer, feed, state, schedule_of(trainer.settings, steps), start, report)
            try:
                _run(dispatcher, keeper, (first_epoch, steps), checkpoint_seconds, stop_signals, profile)
            except NotFiniteError as error:
                saved = keeper.saved_step
                kept = f"The checkpoint of step {saved} is kept." if saved else "No checkpoint had been saved."
                raise HarjaxError(
                    f"The loss or its gradient is NaN or infinite at step {error.step}. {kept} "
                    "Try a lower train.learning_rate, in a new run."
                ) from None
        stack.close()
        hosts.wait_for_all()  # no host may leave before the lead has saved
        if dispatcher.step < steps:
            note(f"Stopping at step {dispatcher.step} of {steps}, saved. Run the same command to go on.")
    if dispatcher.step < steps:  # another host had the signal, or the program's own handler for it has returned
        raise HarjaxError(f"Training was stopped at step {dispatcher.step} of {steps}.")


def _run(
    dispatcher: Dispatcher,
    keeper: "_Keeper",
    saved_steps: tuple[int, ...],
    checkpoint_seconds: float,
    stop_signals: list[int],
    profile: bool,
) -> None:
    """Goes on to the last of `saved_steps`, or until a stop is asked for."""
    last, saved_at, is_alone = saved_steps[-1], time.monotonic(), jax.process_count() == 1
    first_traced = min(dispatcher.step + _PROFILED, last - 1)
    traced = (first_traced, first_traced + _PROFILED) if profile else ()
    with ExitStack() as tracing:
        while dispatcher.step < last:
            if dispatcher.step in traced:
                with dispatcher.paused():
                    tracing.close()
                    if dispatcher.step == first_traced and hosts.is_lead():
                        folder = keeper.run / "profile"
                        tracing.callback(note, f"The trace is in {folder}. See it with: xprof --logdir DIR")
                        tracing.enter_context(jax.profiler.trace(folder))
            vote = last if is_alone else (dispatcher.step // _STEPS_BETWEEN_VOTES + 1) * _STEPS_BETWEEN_VOTES
            until = min(step for step in (*saved_steps, *traced, vote) if step > dispatcher.step)
            dispatcher.advance(until, min(DISPATCH_SECONDS, checkpoint_seconds))

            stopping = is_due = False
            if is_alone or dispatcher.step == vote:
                own = bool(stop_signals), time.monotonic() - saved_at >= checkpoint_seconds
                if not is_alone:
                    dispatcher.wait()  # two collectives at once can deadlock CPU devices
                stopping, is_due = map(any, zip(*hosts.gathered(own), strict=True))
            if stopping or is_due or dispatcher.step in saved_steps:
                with dispatcher.paused():
                    dispatcher.require_sound_weights()
                    keeper.save(dispatcher.state)
                saved_at = time.monotonic()
            if stopping:
                return


def _first_state(trainer: Trainer, variables: dict[str, Any], run: Path, start: int) -> TrainState:
    state = trainer.first_state(variables)
    if not start or not hosts.is_lead():
        return state
    note(f"Resuming from step {start}.")
    return restore_state(run, start, state)


class _Keeper:
    """The run's log and checkpoints, opened on `stack`. On any host but the lead it keeps nothing."""

    def __init__(self, run: Path, start: int, stack: ExitStack) -> None:
        self.run, self._is_lead, self.saved_step = run, hosts.is_lead(), start
        if self._is_lead:
            self._checkpoints = stack.enter_context(closing(CheckpointWriter(run)))
            self._log = stack.enter_context(closing(MetricsLog(run, start)))

    def log(self, rows: list[Row]) -> None:
        if self._is_lead:
            self._log.write(rows)

    def save(self, state: TrainState) -> None:
        self.saved_step = int(on_host(state.step))
        if self._is_lead:
            self._log.sync()
            self._checkpoints.save(state)
            if buckets.address_of(self.run):
                self._checkpoints.wait()
                buckets.publish(self.run)
