"""The training loop, and `train_recipe`, which a run, a trial and a data-parallel worker call."""

import errno
import math
import re
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import count
from pathlib import Path

import torch
from torch import Tensor

from aes_core.console import log, show_progress
from aes_core.errors import AesError
from aes_core.interfaces.experiment import TrainingContext
from aes_core.model.migrations import migrate_weight_names
from aes_core.model.network import Model
from aes_core.tracking.tracker import Tracker
from aes_core.training.checkpoint import Checkpoint, TrainerState, load_checkpoint, save_checkpoint
from aes_core.training.cuda_graph import Metrics
from aes_core.training.loader import PairLoader, choose_worker_count, seed_forward_pass
from aes_core.training.plan import RunPlan
from aes_core.training.python_state import PythonStateMonitor
from aes_core.training.step import TrainingStep
from aes_core.training.validation import Validator
from aes_core.training.worker_group import WorkerGroup

# Metrics stay on the device between log entries, so that a step never synchronizes with it.
_LOG_INTERVAL_STEPS = 10
# torch has a dedicated exception class only for CUDA.
_OUT_OF_MEMORY = re.compile(r"out of memory|can't allocate memory|not enough memory|bad_alloc")


@dataclass(frozen=True)
class TrainingResult:
    """A `model` with its best weights, and the trainer's final `state`."""

    model: Model
    state: TrainerState


def train_recipe(
    plan: RunPlan,
    checkpoint_path: Path,
    tracker: Tracker,
    on_validation: Callable[[TrainerState], None] | None = None,
    *,
    group: WorkerGroup | None = None,
    interrupted: threading.Event | None = None,
) -> TrainingResult:
    """Train until a limit of the recipe or early stopping ends the run.

    Args:
        plan: The recipe, its data and its device.
        checkpoint_path: Receives checkpoints. If it exists, training resumes from it.
        tracker: Receives the metrics.
        on_validation: Called after each validation, once a checkpoint is saved. It may raise an
            exception to end the run.
        group: The data-parallel workers, each of which makes this call. By default there is one.
            Only rank 0 uses `checkpoint_path`, `tracker` and `interrupted`.
        interrupted: Setting it has the effect of Ctrl-C.

    Raises:
        KeyboardInterrupt: On Ctrl-C or SIGTERM, after saving a checkpoint.
        AesError: The loss or the weights are no longer finite.
    """
    if not plan.recipe.has_network:
        return _validate_networkless_model(plan, tracker, on_validation)
    group = group or WorkerGroup()
    checkpoint = group.compute_on_rank_zero(
        lambda: load_checkpoint(checkpoint_path) if checkpoint_path.exists() else None
    )
    tracker = Tracker() if group.rank else tracker
    trainer = Trainer(plan, checkpoint, checkpoint_path, tracker, on_validation, group)
    trainer.train(interrupted or threading.Event())
    trainer.model.load_state_dict(trainer.best_weights)
    return TrainingResult(trainer.model, trainer.state)


def _validate_networkless_model(
    plan: RunPlan, tracker: Tracker, on_validation: Callable[[TrainerState], None] | None
) -> TrainingResult:
    model = plan.initialize_model()
    state = TrainerState(best=Validator(model, plan).compute_metrics())
    tracker.log(0, state.best, prefix="validation/")
    if on_validation:
        on_validation(state)
    return TrainingResult(model, state)


def load_training_result(plan: RunPlan, checkpoint_path: Path) -> TrainingResult:
    """Return the best weights in `checkpoint_path`, which a run of `plan` saved."""
    if not plan.recipe.has_network:
        return train_recipe(plan, checkpoint_path, Tracker())
    checkpoint = load_checkpoint(checkpoint_path)
    model = plan.initialize_model(checkpoint)
    model.load_state_dict(migrate_weight_names(checkpoint.best_weights, model))
    return TrainingResult(model.to(plan.device), checkpoint.state)


class Trainer:
    """The loop behind `train_recipe`, which documents the arguments."""

    def __init__(
        self,
        plan: RunPlan,
        checkpoint: Checkpoint | None,
        checkpoint_path: Path,
        tracker: Tracker,
        on_validation: Callable[[TrainerState], None] | None,
        group: WorkerGroup,
    ) -> None:
        self._plan, self._settings = plan, plan.recipe.training
        self._checkpoint_path, self._tracker = checkpoint_path, tracker
        self._on_validation, self._group = on_validation, group
        self.model = plan.initialize_model(checkpoint).to(plan.device)
        self.state = checkpoint.state if checkpoint else TrainerState()
        self.best_weights: dict[str, Tensor] = {}
        self._step = TrainingStep(self.model, plan.recipe, self._get_learning_rate_factor)
        self._callbacks = [spec.build_component(0) for spec in plan.recipe.callbacks]
        self._loader = PairLoader(
            self.model,
            plan.data.train,
            self._settings.batch_size,
            plan.recipe.seed,
            group.rank,
            group.size,
        )
        self._step.gradient_hooks += [
            lambda: group.average_gradients(self.model.parameters(), self._loader.shard_fraction),
            partial(self._run_callbacks, "on_gradients"),
        ]
        self._worker_count = choose_worker_count(self._settings.loader_workers, plan.device)
        self._python_state = PythonStateMonitor(self.model)
        self._unlogged_metrics: list[Metrics] = []
        if checkpoint:
            self._restore_checkpoint(checkpoint)
        group.broadcast_weights(self.model)

    @cached_property
    def _validator(self) -> Validator:
        return Validator(self.model, self._plan)

    def train(self, interrupted: threading.Event) -> None:
        """Run the remaining steps, unless `interrupted` or a signal ends the loop."""
        settings, state = self._settings, self.state
        self._run_callbacks("on_train_start")
        if self._plan.base_model and not state.best:
            self._validate_model()  # Fine-tuning then never ends with a model worse than its start.
        elif self._on_validation and state.step == state.validated_step > 0:
            self._on_validation(state)  # The interrupted run may not have delivered this one.
        precision = "bfloat16 and float32" if self._step.uses_mixed_precision else "float32"
        device, worker_count = self.model.device, self._group.size
        devices = f"{worker_count} {device.type} workers" if worker_count > 1 else device
        pair_count = self._loader.sampler.pair_count
        log.info(f"Training on {pair_count:,} pairs, on {devices} in {precision}.")
        steps_per_epoch = self._loader.sampler.batches_per_epoch / settings.accumulation
        step_limits = [settings.max_steps, math.ceil(steps_per_epoch * (settings.max_passes or 0))]
        total = min(filter(None, step_limits), default=None)
        start_time = time.monotonic() - state.seconds
        with ExitStack() as stack:
            stack.callback(self._loader.stop_workers)
            stack.enter_context(defer_interrupts(interrupted))
            progress_bar = stack.enter_context(
                show_progress(count(), "Training", "steps", total=total, initial=state.step)
            )
            while not state.get_stop_reason(settings):
                learning_rate = settings.learning_rate * self._get_learning_rate_factor()
                self.train_step()
                state.passes = state.step / steps_per_epoch
                # The clock of rank 0 sets the learning rate and the time limit of every rank.
                state.seconds, is_interrupted = self._group.broadcast_numbers(
                    time.monotonic() - start_time, interrupted.is_set()
                )
                self._step.scheduler.step()
                self._run_callbacks("on_step_end")
                progress_bar.update()
                if self._is_due(_LOG_INTERVAL_STEPS):
                    progress_bar.set_postfix(self._log_metrics(learning_rate), refresh=False)
                self._finish_step(bool(is_interrupted))
        self._run_callbacks("on_train_end")

    def _run_callbacks(self, method_name: str, *arguments: object) -> None:
        for callback in self._callbacks:
            context = TrainingContext(
                self.model,
                self._step.optimizer,
                self.state.step,
                lambda metrics: self._tracker.log(self.state.step, dict(metrics)),
                partial(setattr, self.state, "is_stop_requested", True),
                self._group.rank,
            )
            getattr(callback, method_name)(context, *arguments)
        if self._callbacks:
            (is_stop_requested,) = self._group.broadcast_numbers(self.state.is_stop_requested)
            self.state.is_stop_requested = bool(is_stop_requested)

    def train_step(self) -> None:
        """Update the weights once, without waiting for the device."""
        # Loader workers and a CUDA graph both freeze the components' Python attributes, so they
        # are used only while those are known to be constant.
        is_state_constant = (
            bool(self._worker_count or self._step.graph_runner) and self._python_state.is_constant()
        )
        accumulation, worker_count = (
            self._settings.accumulation,
            self._worker_count * is_state_constant,
        )
        group = self._group
        if group.size > 1:
            seed_forward_pass(
                self._plan.recipe.seed, self.state.step, group.rank, self.model.device
            )
        for index in range(accumulation):
            shard = self._loader.load_step(self.state.step * accumulation + index, worker_count)
            batches = group.rescale_loss_weights(shard, self._loader.shard_fraction)
            is_last = index == accumulation - 1
            train = self._step.update_weights if is_last else self._step.accumulate_gradients
            self._unlogged_metrics.append(train(batches, use_graph=is_state_constant))
        self.state.step += 1

    def _finish_step(self, is_interrupted: bool) -> None:
        """Validate, save a checkpoint, and notify the caller, each if it is due."""
        if is_validated := self._is_due(self._settings.validate_every):
            self._validate_model()
        should_report = is_validated and self._on_validation
        if self._is_due(self._settings.checkpoint_every) or is_interrupted or should_report:
            self._require_finite(self._step.has_finite_weights())
            self._group.compute_on_rank_zero(self._save_checkpoint)
        if is_validated and self._on_validation:
            self._on_validation(self.state)
        if is_interrupted:
            log.warning(f"Saved after step {self.state.step:,}. Add --resume to continue.")
            raise KeyboardInterrupt

    def _is_due(self, interval: int) -> bool:
        """Return whether this step is a multiple of `interval`, or the last one."""
        return self.state.step % interval == 0 or bool(self.state.get_stop_reason(self._settings))

    def _get_learning_rate_factor(self) -> float:
        return self.state.get_learning_rate_factor(self._settings)

    def _log_metrics(self, learning_rate: float) -> dict[str, float]:
        steps, self._unlogged_metrics = self._unlogged_metrics, []
        values = torch.stack(
            [value.to(self._plan.device) for step in steps for value in step.values()]
        )
        values = self._group.average_tensor(values, self._loader.shard_fraction)
        means = dict(zip(steps[0], values.view(len(steps), -1).mean(0).tolist(), strict=True))
        self._require_finite(math.isfinite(means["loss"]))
        self._tracker.log(
            self.state.step, means | {"learning_rate": learning_rate}, prefix="train/"
        )
        return means

    def _validate_model(self) -> None:
        self._require_finite(self._step.has_finite_weights())
        metrics = self._group.compute_on_rank_zero(lambda: self._validator.compute_metrics())
        if is_best := self.state.record_validation(metrics, self._settings):
            self.best_weights = self.model.copy_weights()
        self._tracker.log(self.state.step, metrics, prefix="validation/")
        if self._group.rank == 0:
            self._log_validation(metrics, is_best)
        self._run_callbacks("on_validation", metrics)

    def _log_validation(self, metrics: dict[str, float], is_best: bool) -> None:
        parts = [
            f"{name.replace('_', ' ')} {metrics[name]:.3f}"
            for name in (*self.model.metric_names, *self._validator.metric_names)
        ]
        parts.append(f"ROUGE-1 {metrics['rouge1']:.2f} (Lead {metrics['lead_rouge1']:.2f})")
        if is_best:
            parts.append(f"the best {self._settings.monitor}")
        log.info(f"Step {self.state.step:,}, validation: {', '.join(parts)}")

    def _save_checkpoint(self) -> None:
        self._tracker.flush()  # Otherwise a crash would leave a gap in the curves.
        device, rng_states = self._plan.device, {"cpu": torch.get_rng_state()}
        if device.type != "cpu":
            rng_states[device.type] = torch.get_device_module(device).get_rng_state(device)
        optimizer_tensors, optimizer_values = self._step.get_optimizer_state()
        callback_states = [callback.get_state() for callback in self._callbacks]
        checkpoint = Checkpoint(
            self.state,
            self.model.vocabulary.tokens,
            self.model.copy_weights(),
            self.best_weights,
            optimizer_tensors,
            rng_states,
            {"optimizer": optimizer_values, "callbacks": callback_states},
        )
        save_checkpoint(checkpoint, self._checkpoint_path)

    def _restore_checkpoint(self, checkpoint: Checkpoint) -> None:
        self.model.load_state_dict(migrate_weight_names(checkpoint.weights, self.model))
        self.best_weights = migrate_weight_names(checkpoint.best_weights, self.model)
        self._step.load_optimizer_state(
            migrate_weight_names(checkpoint.optimizer, self.model),
            checkpoint.values.get("optimizer", {}),
        )
        for callback, state in zip(
            self._callbacks, checkpoint.values.get("callbacks", []), strict=True
        ):
            callback.load_state(state)
        torch.set_rng_state(checkpoint.random["cpu"])
        device = self._plan.device
        if device.type != "cpu" and device.type in checkpoint.random:
            torch.get_device_module(device).set_rng_state(checkpoint.random[device.type], device)
        log.info(f"Resuming after step {self.state.step:,}.")

    def _require_finite(self, is_finite: bool) -> None:
        if not is_finite:
            raise AesError(
                f"The loss or the weights stopped being finite by step {self.state.step:,}. "
                "Start a new run with a lower training.learning_rate, more "
                "training.warmup_steps, or training.precision=float32."
            )


@contextmanager
def defer_interrupts(interrupted: threading.Event) -> Iterator[threading.Event]:
    """Yield `interrupted`, and set it on the first SIGINT or SIGTERM. A second acts as usual."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    signals = (signal.SIGINT, signal.SIGTERM) if is_main_thread else ()
    previous_handlers = {number: signal.getsignal(number) for number in signals}

    def restore_handlers() -> None:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def record_interrupt(*_: object) -> None:
        interrupted.set()
        restore_handlers()

    for number in signals:
        signal.signal(number, record_interrupt)
    try:
        yield interrupted
    finally:
        restore_handlers()


@contextmanager
def translate_resource_errors() -> Iterator[None]:
    """Turn a full disk or exhausted memory into an `AesError` that says how to recover."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise AesError(
            f"The disk is full ({error.strerror}). Free some space for the run directory and the "
            "cache (AES_CACHE moves the cache), then add --resume to continue from the last "
            "checkpoint."
        ) from None
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and not _OUT_OF_MEMORY.search(str(error)):
            raise
        raise AesError(
            "The device ran out of memory. Free some and add --resume to continue from the last "
            "checkpoint, or start a new run with a lower training.batch_size or window.sentences."
        ) from None
