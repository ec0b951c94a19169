"""The schema of a sweep file, and all that can be validated before Ray starts."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self, cast

from pydantic import (
    Discriminator,
    Field,
    Tag,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from aes_core.console import log
from aes_core.data.formats.yaml import read_yaml
from aes_core.errors import ConfigValidationError, InputError
from aes_core.interfaces.registry import get_registry
from aes_core.model.overrides import (
    Overrides,
    flatten_config,
    merge_configs,
    nest_overrides,
    parse_overrides,
)
from aes_core.model.recipe import Recipe
from aes_core.model.recipe_loading import locate_file
from aes_core.settings import ConfigDictionary, Direction, Settings
from aes_core.training.plan import RunOptions, RunPlan, resolve_recipe

TrialValues = dict[str, Any]
"""One point of the search space: a value per dotted recipe key."""

_MAX_TRIALS = 10_000
_REASON_BY_FIXED_KEY = {
    "training.monitor": "the sweep's metric sets it",
    "training.direction": "the sweep's direction sets it",
    "tracking": "all trials are tracked under one run",
} | dict.fromkeys(
    [
        "data.root",
        "data.validation",
        "data.test",
        "data.split_seed",
        "training.validation_documents",
    ],
    "all trials are measured on the same pairs",
)


class Range(Settings):
    """A numeric dimension of the search space. Two integer bounds give integers."""

    low: int | float
    high: int | float
    log: bool = Field(False, description="Sample uniformly on a logarithmic scale.")

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low should be less than high, and positive on a logarithmic scale")
        return self


Dimension = Annotated[
    Annotated[list[Any], Field(min_length=1), Tag("choices")] | Annotated[Range, Tag("range")],
    Discriminator(lambda value: "range" if isinstance(value, dict | Range) else "choices"),
]


def list_grid_values(dimension: Range | list[Any]) -> Sequence[Any]:
    """Return the distinct values of `dimension`, or none if it is real-valued or logarithmic."""
    if isinstance(dimension, list):
        return [value for index, value in enumerate(dimension) if value not in dimension[:index]]
    if isinstance(dimension.low, int) and isinstance(dimension.high, int) and not dimension.log:
        # One value past the limit is enough to reject the grid, and `len` cannot overflow.
        return range(dimension.low, dimension.high + 1)[: _MAX_TRIALS + 1]
    return []


def count_grid_points(space: dict[str, Range | list[Any]]) -> int:
    """Return the number of combinations of the values in `space`."""
    return math.prod(len(list_grid_values(dimension)) for dimension in space.values())


class AshaSettings(Settings):
    """Early stopping of trials by asynchronous successive halving."""

    grace_steps: int | None = Field(
        None, ge=1, description="Steps of the first rung; by default training.validate_every."
    )
    reduction: int = Field(
        3,
        ge=2,
        description="Reduction factor: the best `1/reduction` of trials continue at each rung, and "
        "the next rung has `reduction` times more steps.",
    )


class Sweep(Settings):
    """A sweep file."""

    description: str = Field("", description="One line, for `aes recipes`.")
    recipe: str = Field(description="The base recipe: a name, or a path relative to this file.")
    set: dict[str, Any] = Field({}, description="Recipe keys that every trial has.")
    metric: str = Field("rouge1", description="A validation metric, as in training.monitor.")
    direction: Direction | None = Field(None, description="As training.direction, for `metric`.")
    search: Literal["optuna", "random", "grid"] = "optuna"
    asha: AshaSettings | None = Field(AshaSettings(), description="null stops no trial early.")
    concurrent: int | None = Field(None, ge=1, description="Concurrent trials; by default auto.")
    space: dict[str, Dimension] = Field(
        min_length=1, description="For each recipe key, or for `recipe`: a list, or a range."
    )
    # Declared last, because its default depends on `search` and `space`.
    trials: int = Field(
        cast("Any", None), ge=1, le=_MAX_TRIALS, description="The number of trials; in a grid, all."
    )

    @field_validator("trials", mode="wrap")
    @classmethod
    def _resolve_trial_count(
        cls, raw_count: Any, handler: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        if not {"search", "space"} <= info.data.keys():  # Their errors are reported instead.
            return 1 if raw_count is None else handler(raw_count)
        if info.data["search"] == "grid":
            grid_size = count_grid_points(info.data["space"])
            return handler(grid_size) if raw_count is None else min(handler(raw_count), grid_size)
        if raw_count is None:
            raise ValueError("is required, unless search is grid")
        return handler(raw_count)

    @field_validator("metric")
    @classmethod
    def _require_validation_metric(cls, metric: str) -> str:
        if metric.startswith("test"):
            raise ValueError("a sweep ranks by validation data; only its best trial is tested")
        return metric.removeprefix("validation/").removeprefix("best/")

    @field_validator("space")
    @classmethod
    def _require_finite_grid(cls, space: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        if info.data.get("search") == "grid":
            for key, dimension in space.items():
                if not list_grid_values(dimension):
                    raise ValueError(
                        f"in a grid, {key} should be a list, or a linear integer range"
                    )
        return space

    @field_validator("space")
    @classmethod
    def _reject_fixed_keys(cls, space: dict[str, Any]) -> dict[str, Any]:
        for key in space:
            section = key.partition(".")[0]
            if reason := _REASON_BY_FIXED_KEY.get(key) or _REASON_BY_FIXED_KEY.get(section):
                raise ValueError(f"{key} cannot be swept: {reason}")
        return space

    @property
    def sign(self) -> int:
        """The factor that makes a higher value of `metric` better."""
        return -1 if self.direction == "minimize" else 1


class SweepPlan:
    """A validated sweep.

    Args:
        source: An installed sweep's name, or the path of a YAML file.
        overrides: Keys of the sweep or of its recipe. A key that is given is not swept.
        options: They apply to every trial.

    Attributes:
        sweep: The sweep's settings, with `direction` resolved.
        base_plan: The plan of a trial with each key's first value.
        keeps_all_checkpoints: Whether every trial is tested, and not only the best one.

    Raises:
        InputError: The sweep is invalid, or a boundary of its space gives an invalid recipe.
    """

    keeps_all_checkpoints = False

    def __init__(self, source: str | Path, overrides: Overrides, options: RunOptions) -> None:
        self._path = locate_file(str(source), Path(), get_registry().sweeps)
        self.options = options
        config, self._recipe_overrides = _apply_overrides(read_yaml(self._path), overrides)
        self.sweep = Sweep.parse(config, str(source))
        if self.sweep.search == "grid" and self.sweep.trials < count_grid_points(self.sweep.space):
            log.warning(
                f"trials={self.sweep.trials} covers only the start of the grid. "
                "Set trials=null to run all of it."
            )
        if errors := list(dict.fromkeys(self._find_recipe_errors())):
            raise ConfigValidationError(str(source), errors)
        self.base_plan = RunPlan(self.build_recipe(next(self.iter_boundary_values())), options)
        direction = self.base_plan.recipe.training.direction
        self.sweep = self.sweep.model_copy(update={"direction": direction})

    def build_recipe(self, values: TrialValues) -> Recipe:
        """Return the recipe of the trial with `values`."""
        values = values | {"training.monitor": self.sweep.metric}
        if self.sweep.direction:
            values["training.direction"] = self.sweep.direction
        name = str(values.pop("recipe", self.sweep.recipe))
        path = locate_file(name, self._path.parent, get_registry().recipes)
        overrides = nest_overrides([*self._recipe_overrides, *values.items()])
        return resolve_recipe(path, overrides, self.options, defaults=self.sweep.set)

    def iter_boundary_values(self) -> Iterator[TrialValues]:
        """Yield each choice and each bound of a range, with every other key at its first value."""
        boundaries = {
            key: [dimension.low, dimension.high] if isinstance(dimension, Range) else dimension
            for key, dimension in self.sweep.space.items()
        }
        first_values = {key: values[0] for key, values in boundaries.items()}
        return (
            first_values | {key: value} for key, values in boundaries.items() for value in values
        )

    def _find_recipe_errors(self) -> Iterator[str]:
        for values in self.iter_boundary_values():
            try:
                self.build_recipe(values)
            except ConfigValidationError as error:
                yield from error.errors
            except InputError as error:
                yield str(error)


def _apply_overrides(
    config: ConfigDictionary, overrides: Overrides
) -> tuple[ConfigDictionary, list[tuple[str, Any]]]:
    """Return the sweep `config` with its own `overrides` applied, and those for its recipe."""
    recipe_overrides = []
    if isinstance(config.get("space"), dict):
        config["space"] = dict(_flatten_space(config["space"]))
    for path, value in parse_overrides(overrides):
        change = nest_overrides([(path, value)])
        for key in [path, *flatten_config(change)]:
            if key == "training.monitor":
                raise InputError(f"{key}={value}: in a sweep, set metric instead.")
            if isinstance(config.get("space"), dict) and config["space"].pop(key, None):
                log.warning(f"{key} is given, so it is not swept.")
        if "space" in change:
            change = {"space": dict(_flatten_space(change["space"]))}
        if change.keys() <= Sweep.model_fields.keys():
            config = merge_configs(config, change)
        else:
            recipe_overrides.append((path, value))
    return config, recipe_overrides


def _flatten_space(space: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each dimension of `space`, which may be nested like a recipe, with its dotted key."""
    if not isinstance(space, dict) or space.keys() & Range.model_fields.keys():
        yield path, space
        return
    for key, child in space.items():
        yield from _flatten_space(child, f"{path}.{key}" if path else str(key))
