"""The recipes and seeds of a comparison, and all that can be validated before Ray starts."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest
from pathlib import Path

from pydantic import Field

from aes_core.data.split import Split
from aes_core.errors import InputError
from aes_core.experiments.sweep_plan import Sweep, SweepPlan, TrialValues
from aes_core.interfaces.registry import get_registry
from aes_core.model.overrides import Overrides, nest_overrides, parse_overrides
from aes_core.model.recipe import Recipe
from aes_core.settings import Settings
from aes_core.training.plan import RunOptions, RunPlan, resolve_recipe


class Comparison(Settings):
    """The content of `comparison.yaml`."""

    recipes: list[str] = Field(description="The recipes' names in the table.")
    models: list[str] = Field(description="Installed models, besides the default baselines.")
    seeds: int = Field(ge=1, le=100, description="Runs of each recipe that has a network.")
    concurrent: int | None = Field(None, ge=1, description="As in a sweep.")


class ComparisonPlan(SweepPlan):
    """A sweep with a trial for each recipe and seed. Each recipe keeps its `training.monitor`.

    Args:
        sources: Recipe names or paths. An installed model that is no recipe is a baseline.
        overrides: Keys of every recipe, and `concurrent`.
        seed_count: The number of consecutive seeds, starting at each recipe's `seed`.
        options: They apply to every trial.

    Attributes:
        comparison: The settings that a resumed comparison must keep.
        run_plans: The plan of each recipe with its first seed, by name.
        trial_values: The "recipe" and "seed" of each trial, in order.

    Raises:
        InputError: A recipe is invalid or repeated, or there is none.
    """

    keeps_all_checkpoints = True

    def __init__(
        self, sources: Sequence[str], overrides: Overrides, seed_count: int, options: RunOptions
    ) -> None:
        self.options = options
        models = list(dict.fromkeys(filter(_is_installed_model, sources)))
        source_by_name = _name_recipes([source for source in sources if source not in models])
        changes = nest_overrides(parse_overrides(overrides))
        self.comparison = Comparison.parse_options(
            {
                "recipes": list(source_by_name),
                "models": models,
                "seeds": seed_count,
                "concurrent": changes.pop("concurrent", None),
            }
        )
        self.run_plans = {
            name: RunPlan(resolve_recipe(source, changes, options), options)
            for name, source in source_by_name.items()
        }
        # The sweep machinery takes the device from this plan.
        self.base_plan = max(self.run_plans.values(), key=lambda plan: plan.recipe.has_network)
        self.trial_values: list[TrialValues] = [
            {"recipe": name, "seed": plan.recipe.seed + offset}
            for name, plan in self.run_plans.items()
            for offset in range(self.comparison.seeds if plan.recipe.has_network else 1)
        ]
        self.sweep = Sweep(
            recipe=self.comparison.recipes[0],
            direction="maximize",
            asha=None,
            concurrent=self.comparison.concurrent,
            space={
                key: [values[key] for values in self.trial_values] for key in ("recipe", "seed")
            },
            trials=len(self.trial_values),
        )

    def build_recipe(self, values: TrialValues) -> Recipe:
        return self.run_plans[values["recipe"]].recipe.model_copy(update={"seed": values["seed"]})

    def iter_boundary_values(self) -> Iterator[TrialValues]:
        return iter(self.trial_values)

    def require_same_test_pairs(self) -> None:
        """Raise `InputError` unless all recipes are tested on the same pairs."""
        (first_name, first_plan), *other_plans = self.run_plans.items()
        for name, plan in other_plans:
            expected, actual = first_plan.corpus.test, plan.corpus.test
            if not _has_same_pairs(expected, actual):
                raise InputError(
                    f"{first_name} is tested on {expected.source}, and {name} on other pairs: "
                    f"{actual.source}. Set data.test, and the field names, for all recipes."
                )


def _is_installed_model(source: str) -> bool:
    registry = get_registry()
    is_recipe = source in registry.recipes.entries or Path(source).is_file()
    return not is_recipe and source in registry.models.entries


def _name_recipes(sources: Sequence[str]) -> dict[str, str]:
    """Return each of `sources` by its stem or, if stems repeat, as it was typed."""
    if not sources:
        raise InputError("Name a recipe to compare. For trained models, use `aes evaluate`.")
    if duplicates := [source for source in sources if sources.count(source) > 1]:
        raise InputError(f"{duplicates[0]} is given twice. Name each recipe once.")
    stems = [Path(source).stem for source in sources]
    return dict(zip(stems if len(set(stems)) == len(stems) else sources, sources, strict=True))


def _has_same_pairs(expected: Split, actual: Split) -> bool:
    return expected.key == actual.key or all(
        first
        and second
        and (first.document, first.references) == (second.document, second.references)
        for first, second in zip_longest(expected, actual)
    )
