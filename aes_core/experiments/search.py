"""Which values to try next, and which trials to stop early. Optuna decides, except in a grid.

Both studies are rebuilt from the list of trials, so a resumed sweep needs no other state.
"""

import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from aes_core.experiments.sweep_plan import Range, Sweep, TrialValues, list_grid_values
from aes_core.experiments.trials import Trial

_MAX_SAMPLING_ATTEMPTS = 20


def suggest_values(sweep: Sweep, trials: Sequence[Trial], seed: int) -> TrialValues:
    """Return a point of the space of `sweep` that `trials` lack, if one is found from `seed`."""
    if sweep.search == "grid":
        return _get_grid_point(sweep, len(trials))
    distributions = {key: _build_distribution(dimension) for key, dimension in sweep.space.items()}
    seed = (seed * 10_007 + len(trials)) % 2**32
    random_sampler = optuna.samplers.RandomSampler(seed)
    tpe_sampler = optuna.samplers.TPESampler(seed=seed, n_startup_trials=max(4, sweep.trials // 3))
    study = _create_study(sampler=tpe_sampler if sweep.search == "optuna" else random_sampler)
    scores = {trial.number: sweep.sign * trial.best[sweep.metric] for trial in trials if trial.best}
    for trial in trials:
        if trial.outcome != "running":
            # A failure counts as the worst result, so that the search moves away from it.
            score = scores.get(trial.number, min(scores.values(), default=0) - 1)
            params = {
                key: _encode_value(sweep.space[key], value) for key, value in trial.values.items()
            }
            study.add_trial(
                optuna.trial.create_trial(params=params, distributions=distributions, value=score)
            )
    previous_values = [trial.values for trial in trials]
    for _ in range(_MAX_SAMPLING_ATTEMPTS):
        params = study.ask(distributions).params
        values = {key: _decode_value(sweep.space[key], params[key]) for key in distributions}
        if values not in previous_values:
            break
        study.sampler = random_sampler
    return values


def _get_grid_point(sweep: Sweep, point_index: int) -> TrialValues:
    """The last key varies fastest."""
    values = {}
    for key in reversed(sweep.space):
        choices = list_grid_values(sweep.space[key])
        point_index, choice_index = divmod(point_index, len(choices))
        values[key] = choices[choice_index]
    return {key: values[key] for key in sweep.space}


class TrialPruner:
    """Asynchronous successive halving.

    Args:
        sweep: Its `asha` settings and its metric.
        default_grace_steps: The steps of the first rung, unless `sweep` sets them.
        trials: Earlier trials, whose curves are replayed so that a resumed sweep is as strict.
    """

    def __init__(self, sweep: Sweep, default_grace_steps: int, trials: Sequence[Trial]) -> None:
        pruner = optuna.pruners.NopPruner()
        if sweep.asha:
            grace_steps = sweep.asha.grace_steps or default_grace_steps
            pruner = optuna.pruners.SuccessiveHalvingPruner(grace_steps, sweep.asha.reduction)
        self._study, self._sign = _create_study(pruner=pruner), sweep.sign
        self._optuna_trials: dict[int, Any] = {}
        for trial in trials:
            for step, value in trial.curve:
                self.should_prune(trial.number, step, value)

    def should_prune(self, trial_number: int, step: int, value: float) -> bool:
        """Record the best `value` of `trial_number` up to `step`, and return whether to stop it."""
        if trial_number not in self._optuna_trials:
            self._optuna_trials[trial_number] = self._study.ask()
        optuna_trial = self._optuna_trials[trial_number]
        with warnings.catch_warnings(action="ignore"):  # A resumed trial may repeat a step.
            optuna_trial.report(self._sign * value, step)
        return bool(optuna_trial.should_prune())


def _create_study(**options: Any) -> Any:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        return optuna.create_study(direction="maximize", **options)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _build_distribution(dimension: Range | list[Any]) -> BaseDistribution:
    if isinstance(dimension, list):  # Choices may be mappings, so Optuna gets their indices.
        return CategoricalDistribution(range(len(dimension)))
    if isinstance(dimension.low, int) and isinstance(dimension.high, int):
        return IntDistribution(dimension.low, dimension.high, dimension.log)
    return FloatDistribution(dimension.low, dimension.high, dimension.log)


def _encode_value(dimension: Range | list[Any], value: Any) -> Any:
    return dimension.index(value) if isinstance(dimension, list) else value


def _decode_value(dimension: Range | list[Any], param: Any) -> Any:
    if isinstance(dimension, list):
        return dimension[param]
    rounded = float(f"{param:.3g}")  # for readable names and tables
    return (
        rounded
        if isinstance(param, float) and dimension.low <= rounded <= dimension.high
        else param
    )
