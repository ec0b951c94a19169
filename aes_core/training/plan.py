"""`RunPlan`: a validated recipe with its device and, on first use, its data and initial model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from aes_core.console import log
from aes_core.data.cache import TokenizedPairs, sample_split
from aes_core.data.corpus import Corpus, find_corpus
from aes_core.data.pairs import Pair
from aes_core.errors import InputError, suggest_choices
from aes_core.evaluation.rouge import ROUGE_LABELS
from aes_core.interfaces.components import Lexicon
from aes_core.interfaces.registry import get_registry
from aes_core.model.device import select_device
from aes_core.model.directory import load_model
from aes_core.model.migrations import (
    CURRENT_FORMAT,
    migrate_component_options,
    restore_format_1_corpus,
)
from aes_core.model.network import Model, build_model
from aes_core.model.overrides import Overrides, merge_configs, nest_overrides, parse_overrides
from aes_core.model.recipe import Recipe
from aes_core.model.recipe_loading import read_recipe_config
from aes_core.settings import Direction
from aes_core.text.table import Vocabulary
from aes_core.training.checkpoint import Checkpoint
from aes_core.training.fine_tuning import inherit_architecture, load_initial_weights

SAMPLE_WARNING = (
    "This run uses the small model-written sample corpus. "
    "It shows that the recipe runs; its scores mean little."
)

_SAMPLE_DATA = {"root": str(Path(__file__).parent.parent / "data" / "sample")} | {
    split: f"{split}.jsonl" for split in ("train", "validation", "test")
}
# max_minutes bounds the time on slow machines and for large models.
_SAMPLE_TRAINING = {"max_steps": 60, "max_minutes": 0.6, "warmup_steps": 20, "validate_every": 20}
_MAX_SILENT_TRUNCATION = 0.01


@dataclass(frozen=True)
class RunOptions:
    """What affects a run besides its recipe.

    Attributes:
        is_sample: Use the sample corpus and a short schedule.
        stored_format: The format of the run that is resumed.
        stored_split_keys: The `Split.key` of each split of the run that is resumed.
        uses_cluster: Training runs on a Ray cluster, so this machine need not have its GPU.
    """

    is_sample: bool = False
    stored_format: int = CURRENT_FORMAT
    stored_split_keys: Mapping[str, str] = field(default_factory=dict)
    uses_cluster: bool = False


def resolve_recipe(
    source: str | Path, overrides: Overrides, options: RunOptions, defaults: Overrides = ()
) -> Recipe:
    """Return the validated recipe of a run. Each of these is applied over the previous one.

    Args:
        source: The recipe's name or path.
        defaults: A sweep's `set`.
        options: They may select the sample corpus. The `start_from` model's architecture follows.
        overrides: The user's overrides, and a trial's values.

    Raises:
        InputError: The recipe is missing or invalid.
    """
    config = read_recipe_config(source, options.stored_format)
    config = merge_configs(config, nest_overrides(parse_overrides(defaults)))
    if options.is_sample:
        config = merge_configs(config, {"training": _SAMPLE_TRAINING}) | {"data": _SAMPLE_DATA}
    changes = nest_overrides(parse_overrides(overrides))
    start_from = changes.get("start_from", config.get("start_from"))
    if start_from and options.stored_format > 1:
        config = inherit_architecture(config, load_model(str(start_from)).architecture)
    config = migrate_component_options(merge_configs(config, changes), options.stored_format)
    return Recipe.parse(config, str(source))


@dataclass(frozen=True)
class RunData:
    """A run's corpus, after every row has been validated."""

    train: TokenizedPairs
    validation_pairs: list[Pair]
    test_pair_count: int


class RunPlan:
    """All that is needed to train `recipe` with `options`. The constructor reads no data.

    Attributes:
        recipe: The recipe, with `training.direction` resolved.
        base_model: The model that `start_from` names, if any.

    Raises:
        InputError: The components, the monitored metric or the device are invalid.
    """

    def __init__(self, recipe: Recipe, options: RunOptions) -> None:
        self.options = options
        self.base_model = load_model(recipe.start_from) if recipe.start_from else None
        if self.base_model:
            model = load_initial_weights(recipe, self.base_model)
        else:
            model = build_model(recipe, Vocabulary([]))
        direction = _resolve_direction(model, recipe)
        training = recipe.training.model_copy(update={"direction": direction})
        self.recipe = recipe.model_copy(update={"training": training})
        is_remote_gpu = options.uses_cluster and training.device.startswith("cuda")
        self.device = select_device("auto" if is_remote_gpu else training.device)

    @cached_property
    def corpus(self) -> Corpus:
        """The splits. Finding them may take a download, or a pass over the files."""
        settings, options = self.recipe.data, self.options
        if options.stored_format == 1 and (
            corpus := restore_format_1_corpus(settings, options.stored_split_keys)
        ):
            return corpus
        return find_corpus(settings)

    @cached_property
    def data(self) -> RunData:
        """The corpus, read to its last row so that an error appears before training."""
        corpus = self.corpus
        test_pair_count = sample_split(corpus.test, 1).pair_count
        corpus.test.require_pair_count(test_pair_count, 1)
        validation = sample_split(corpus.validation, self.recipe.training.validation_documents)
        corpus.validation.require_pair_count(len(validation.pairs), 2)
        train = TokenizedPairs(corpus.train)
        corpus.train.require_pair_count(len(train), 2 * self.recipe.training.workers)
        if (fraction := train.count_longer_summaries() / len(train)) > 0.5:
            raise InputError(
                f"data.train: in {fraction:.0%} of {corpus.train.source} the summary is longer "
                "than the document, so the fields look swapped. Set data.text_field and "
                "data.summary_field."
            )
        for name, count in {
            "training": train.empty_count,
            "validation": validation.empty_count,
        }.items():
            if count:
                log.warning(f"Skipped {count:,} {name} pairs with a blank side.")
        truncated_fraction = self.recipe.window.compute_truncated_fraction(train.document_table)
        if truncated_fraction > _MAX_SILENT_TRUNCATION and self.recipe.has_network:
            log.info(
                f"Training skips {truncated_fraction:.0%} of the documents' tokens, which lie "
                "beyond window.sentences or window.words."
            )
        return RunData(train, validation.pairs, test_pair_count)

    def load_data(self) -> RunData:
        """Read the corpus now, if it has not been read. This reports its errors early."""
        return self.data

    def validate_inputs(self, is_resumed: bool) -> None:
        """Read the data and build the vocabulary, to find their errors and fill the caches.

        A run that `is_resumed` has its vocabulary in its checkpoint.
        """
        self.load_data()
        if not (is_resumed or self.base_model):
            self.initialize_model()

    @cached_property
    def _lexicon_and_rng_state(self) -> tuple[Lexicon, Tensor]:
        torch.manual_seed(self.recipe.seed)
        embedder = self.recipe.embedder
        assert embedder is not None
        return embedder.component.learn(embedder.config, self.data.train), torch.get_rng_state()

    def initialize_model(self, checkpoint: Checkpoint | None = None) -> Model:
        """Seed torch and build the model on the CPU. The `checkpoint` weights are not set."""
        torch.manual_seed(self.recipe.seed)
        if checkpoint:
            files_root = self.base_model.files_root if self.base_model else None
            return build_model(self.recipe, Vocabulary(checkpoint.vocabulary), files_root)
        if self.base_model:
            return load_initial_weights(self.recipe, self.base_model)
        if not self.recipe.has_network:
            return build_model(self.recipe, Vocabulary([]))
        lexicon, rng_state = self._lexicon_and_rng_state
        torch.set_rng_state(rng_state)
        model = build_model(self.recipe, Vocabulary(lexicon.tokens))
        model.embedder.load_state_dict(model.embedder.state_dict() | lexicon.weights)
        return model


def _resolve_direction(model: Model, recipe: Recipe) -> Direction:
    monitor, direction = recipe.training.monitor, recipe.training.direction
    directions = {spec.metadata.name: spec.component.direction for spec in recipe.metrics}
    installed_names = get_registry().components["metric"].entries
    metric_names = [*model.metric_names, *ROUGE_LABELS, *installed_names]
    if monitor not in metric_names:
        hint = suggest_choices(monitor, metric_names)
        raise InputError(f'training.monitor: no metric is named "{monitor}". {hint}')
    if direction:
        return direction
    for objective in model.objectives:
        directions |= objective.metric_directions
    if monitor in directions:
        return directions[monitor]
    if monitor in ROUGE_LABELS:
        return "maximize"
    if monitor.endswith("loss"):
        return "minimize"
    raise InputError(
        f'training.monitor: "{monitor}" has no direction. Set training.direction (in a sweep: '
        "direction) to minimize or maximize, or declare it in the objective's metric_directions."
    )
