"""Reading the runs of aes from a store, and finding the settings in which they differ."""

import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
from typing import TYPE_CHECKING

from aes_core.tracking.store import iter_search_results
from aes_core.tracking.tracker import RUN_KEY_TAG

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

# Databricks rejects a search in more experiments than this.
_EXPERIMENTS_PER_SEARCH = 100
_IGNORED_PARAMETER = re.compile(r"description|(sweep|tracking)\..*|data\..*\b(origin|terms)")
_LIST_ITEM_TYPE = re.compile(r".*\.\d+\.type")


def search_tracked_runs(client: "MlflowClient") -> list["Run"]:
    """Return the runs, sweeps and trials of aes in every experiment of `client`, oldest first."""
    runs: list[Run] = []
    for batch in batched(iter_search_results(client.search_experiments), _EXPERIMENTS_PER_SEARCH):
        experiment_ids = [experiment.experiment_id for experiment in batch]
        condition = f"tags.`{RUN_KEY_TAG}` LIKE '%'"
        runs += iter_search_results(client.search_runs, experiment_ids, condition)
    return sorted(runs, key=lambda run: run.info.start_time)


def find_differing_settings(parameter_sets: Sequence[dict[str, str]]) -> list[str]:
    """Return the recipe keys whose values differ among `parameter_sets`, which has one per run.

    A component's options are compared only among the runs that use that component. Component
    types come first, and then the keys with the most distinct values.
    """
    recipes = [parameters for parameters in parameter_sets if "scorer.type" in parameters]
    all_keys = {key for recipe in recipes for key in recipe}
    value_counts = {}
    for key in all_keys:
        # A swept component is also logged whole, under the name of its section.
        if _IGNORED_PARAMETER.fullmatch(key) or f"{key}.type" in all_keys:
            continue
        sections = [key[: match.start()] for match in re.finditer(r"\.", key)]
        type_keys = [f"{section}.type" for section in sections if f"{section}.type" != key]
        values_by_types = defaultdict(set)
        for recipe in recipes:
            # Any other absent key is one that the run's version of aes did not have.
            if key in recipe or _LIST_ITEM_TYPE.fullmatch(key):
                values_by_types[tuple(map(recipe.get, type_keys))].add(recipe.get(key))
        value_counts[key] = max(map(len, values_by_types.values()))
    return sorted(
        (key for key, count in value_counts.items() if count > 1),
        key=lambda key: (not key.endswith(".type"), -value_counts[key], key),
    )
