"""The training loop. Every host takes its share of each step, and the lead host alone reads and writes the run."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass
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
from harjax.training.settings import TrainSettings
from harjax.training.step import TrainState
from harjax.training.trainer import Trainer, schedule_of

_STEPS_BETWEEN_VOTES = 20  # on whether to save or stop, which hosts must do at the same step
_PROFILED = 5  # steps, after as many to warm up


@dataclass(frozen=True)
class Checkpointing:
    """Where training keeps its log and its checkpoints, from which it resumes."""

    run: Path
    checkpoint_seconds: float
    profile: bool = False


def fit(
    trainer: Trainer,
    settings: TrainSettings,
    steps: int,
    first_variables: Callable[[bool], dict[str, Any]],
    open_feed: Callable[[TrainState, range], Feed],
    checkpointing: Checkpointing | None,
    decodes: bool,
) -> dict[str, Any] | None:
    """Trains from the latest checkpoint to the last step. Without a `checkpointing`, it starts afresh and is silent.

    `first_variables` is told whether it resumes. `decodes` says whether the inputs are pictures from records.
    It gives the trained variables, or None if there was nothing left to do.
    """
    start = hosts.gathered(latest_step(checkpointing.run))[0] if checkpointing else 0
    if checkpointing and start >= steps:
        note(f"{checkpointing.run} is already finished ({steps} steps).")
        return None
    state = trainer.first_state(first_variables(start > 0))
    if checkpointing and start and hosts.is_lead():
        note(f"Resuming from step {start}.")
        state = restore_state(checkpointing.run, start, state)
    state = trainer.mesh.replicate(hosts.from_lead(state))
    schedule = schedule_of(settings, steps)
    with closing(open_feed(state, range(start, steps))) as feed:
        if checkpointing is None:
            (dispatcher := Dispatcher(trainer, feed, state, schedule)).run_to(steps)
            return dispatcher.state.variables
        # The first epoch is saved at once, so that a disk that cannot take it shows early.
        is_streamed, first_epoch = isinstance(feed, StreamedFeed), steps // settings.epochs
        with deferred_stop() as stop_signals:
            title = "Training, streamed" if is_streamed else "Training"
            with ExitStack() as stack, progress_bar(title, steps, start) as advance:
                monitor = Monitor(trainer.frames_per_step, first_epoch, is_streamed and decodes, advance)
                keeper = _Keeper(checkpointing.run, start, monitor, stack)
                dispatcher = Dispatcher(trainer, feed, state, schedule, start, keeper.log)
                try:
                    _run(dispatcher, keeper, (first_epoch, steps), checkpointing, stop_signals)
                except NotFiniteError as error:
                    raise keeper.explained(error) from None
            hosts.wait_for_all()  # no host may leave before the lead has saved
            if dispatcher.step < steps:
                note(f"Stopping at step {dispatcher.step} of {steps}, saved. Run the same command to go on.")
    if dispatcher.step < steps:  # another host had the signal, or the program's own handler for it has returned
        raise HarjaxError(f"Training was stopped at step {dispatcher.step} of {steps}.")
    return dispatcher.state.variables


def _run(
    dispatcher: Dispatcher,
    keeper: "_Keeper",
    saved_steps: tuple[int, ...],
    checkpointing: Checkpointing,
    stop_signals: list[int],
) -> None:
    """Goes on to the last of `saved_steps`, or until a stop is asked for."""
    last, saved_at, is_alone = saved_steps[-1], time.monotonic(), jax.process_count() == 1
    first_traced = min(dispatcher.step + _PROFILED, last - 1)
    traced = (first_traced, first_traced + _PROFILED) if checkpointing.profile else ()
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
            dispatcher.advance(until, min(DISPATCH_SECONDS, checkpointing.checkpoint_seconds))

            stopping = is_due = False
            if is_alone or dispatcher.step == vote:
                own = bool(stop_signals), time.monotonic() - saved_at >= checkpointing.checkpoint_seconds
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


class _Keeper:
    """The run's log and checkpoints, opened on `stack`. On any host but the lead it keeps nothing."""

    def __init__(self, run: Path, start: int, monitor: Monitor, stack: ExitStack) -> None:
        self.run, self._is_lead, self._saved_step, self._monitor = run, hosts.is_lead(), start, monitor
        if self._is_lead:
            self._checkpoints = stack.enter_context(closing(CheckpointWriter(run)))
            self._log = stack.enter_context(closing(MetricsLog(run, start)))

    def log(self, rows: list[Row]) -> None:
        if self._is_lead:
            self._log.write(rows)
        self._monitor.add(rows)

    def explained(self, error: NotFiniteError) -> HarjaxError:
        saved = self._saved_step
        kept = f"The checkpoint of step {saved} is kept." if saved else "No checkpoint had been saved."
        return HarjaxError(
            f"The loss or its gradient is NaN or infinite at step {error.step}. {kept} "
            "Try a lower train.learning_rate, in a new run."
        )

    def save(self, state: TrainState) -> None:
        self._saved_step = int(on_host(state.step))
        if self._is_lead:
            self._log.sync()
            self._checkpoints.save(state)
            if buckets.address_of(self.run):
                self._checkpoints.wait()
                buckets.publish(self.run)
