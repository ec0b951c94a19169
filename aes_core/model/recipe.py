"""The schema of a recipe."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Self, cast

from pydantic import Field, field_validator, model_validator

from aes_core.data.settings import DataSettings
from aes_core.interfaces.batch import Window
from aes_core.interfaces.components import (
    Classifier,
    DocumentEncoder,
    Embedder,
    Feature,
    Objective,
    SentenceEncoder,
)
from aes_core.interfaces.experiment import Callback, Metric, Optimizer
from aes_core.interfaces.extraction import Combiner, QueryScorer, Scorer, Selector
from aes_core.interfaces.registry import get_registry
from aes_core.model.component_spec import (
    ComponentField,
    ComponentSpec,
    find_default_combiner,
    find_missing_signals,
    is_spec_of,
)
from aes_core.settings import ConfigDictionary, Direction, Settings
from aes_core.text.selection import Budget

# A recipe has all of these, or none.
_NETWORK_KEYS = ("embedder", "sentence_encoder", "document_encoder")
_NETWORKLESS_DEFAULTS = {"window": {"sentences": 1_000_000, "words": 1_000}}


class Architecture(Settings):
    """The part of a recipe that a model needs. With only a scorer, it has no network."""

    window: Window = Window()
    stemmer: Literal["porter", "snowball"] = Field(
        "porter", description="porter gives ROUGE's stems. snowball starts 2 s sooner."
    )
    embedder: ComponentField[Embedder] | None = None
    features: list[ComponentField[Feature]] = Field([])
    sentence_encoder: ComponentField[SentenceEncoder] | None = None
    document_encoder: ComponentField[DocumentEncoder] | None = None
    classifier: ComponentField[Classifier] | None = None
    objectives: list[ComponentField[Objective]] = Field([])
    scorer: ComponentField[Scorer]
    selector: ComponentField[Selector]
    combiner: ComponentField[Combiner] | None = None
    query_scorer: ComponentField[QueryScorer] = Field(cast("Any", "bm25"))
    budget: Budget = Budget()

    @classmethod
    def find_cross_field_errors(cls, config: ConfigDictionary) -> Iterable[str]:
        if not any(map(config.get, _NETWORK_KEYS)):
            if config.get("features"):
                return ["features: they need an embedder and both encoders"]
            return find_missing_signals(config | {"objectives": []})
        absent_keys = [
            key for key in (*_NETWORK_KEYS, "classifier", "objectives") if not config.get(key)
        ]
        return [f"{key}: is required" for key in absent_keys] or find_missing_signals(config)

    @model_validator(mode="before")
    @classmethod
    def _drop_default_network_parts(cls, config: Any) -> Any:
        if not isinstance(config, dict) or any(map(config.get, _NETWORK_KEYS)):
            return config
        return _NETWORKLESS_DEFAULTS | config | {"classifier": None, "objectives": []}

    @property
    def has_network(self) -> bool:
        """Whether there are weights to train."""
        return self.embedder is not None

    def list_specs(self) -> list[ComponentSpec[Any]]:
        """Return every component of the model that the recipe names."""
        values = (getattr(self, key) for key in Architecture.model_fields)
        single_specs = (value for value in values if isinstance(value, ComponentSpec))
        return [*single_specs, *self.features, *self.objectives]

    def resolve_combiner(self) -> ComponentSpec[Combiner]:
        """Return the recipe's combiner, or else the default one for its signals."""
        signals = {signal for spec in self.list_specs() for signal in spec.metadata.provides}
        return self.combiner or find_default_combiner(signals)


class TrainingSettings(Settings):
    """The `training` section."""

    device: str = Field("auto", description="cuda, cuda:N, mps, cpu, or the first usable one.")
    precision: Literal["auto", "float32"] = Field(
        "auto", description="auto uses bfloat16 mixed precision where the hardware supports it."
    )
    graphs: bool = Field(True, description="On CUDA, capture the step as a graph and replay it.")
    loader_workers: int | None = Field(
        None, ge=0, description="Processes that prepare batches; by default 0 on a CPU, else auto."
    )
    workers: int = Field(
        1, ge=1, description="Data-parallel processes on Ray Train, which divide each batch."
    )
    batch_size: int = Field(32, ge=2, description="Pairs per batch.")
    accumulation: int = Field(1, ge=1, description="Batches whose gradients one step averages.")
    learning_rate: float = Field(1e-3, gt=0, description="Peak learning rate.")
    schedule: Literal["constant", "linear", "cosine", "noam"] = Field(
        "constant",
        description="After the warm-up, the learning rate is constant, decays to 0 linearly or "
        "along a cosine, or decays with the inverse square root of the step.",
    )
    warmup_steps: int = Field(0, ge=0, description="Steps of linear learning rate warm-up.")
    weight_decay: float = Field(0.0, ge=0, description="Decoupled weight decay, as in AdamW.")
    clip_norm: float | None = Field(None, gt=0, description="Maximum gradient norm.")
    max_passes: float | None = Field(None, gt=0, description="Stop after this many epochs.")
    max_steps: int | None = Field(None, ge=1, description="Stop after this many steps.")
    max_minutes: float | None = Field(None, gt=0, description="Stop after this much training time.")
    patience: int = Field(
        20, ge=1, description="Early stopping: validations allowed without an improvement."
    )
    validate_every: int = Field(500, ge=1, description="Steps between validations.")
    validation_documents: int = Field(1000, ge=2, description="Maximum pairs to validate on.")
    monitor: str = Field(
        "rouge1",
        description="The validation metric that selects the best weights: rouge1, rouge2, "
        "rougeLsum, loss, an installed metric, or one of an objective's, such as pair_accuracy.",
    )
    direction: Direction | None = Field(
        None, description="Whether to minimize or maximize `monitor`; by default as it declares."
    )
    checkpoint_every: int = Field(500, ge=1, description="Steps between checkpoints.")

    @model_validator(mode="after")
    def _validate_schedule(self) -> Self:
        if self.schedule in ("linear", "cosine") and not (
            self.max_steps or self.max_minutes or self.max_passes
        ):
            raise ValueError(
                f"the {self.schedule} schedule needs max_steps, max_minutes or max_passes"
            )
        if self.schedule == "noam" and not self.warmup_steps:
            raise ValueError("the noam schedule needs warmup_steps")
        return self

    @model_validator(mode="after")
    def _validate_workers(self) -> Self:
        if self.batch_size < 2 * self.workers:
            raise ValueError(
                f"workers={self.workers} needs a batch_size of at least {2 * self.workers}, since "
                "each worker takes two or more of a batch's pairs"
            )
        if self.workers > 1 and self.device not in ("auto", "cpu", "cuda"):
            raise ValueError(
                f"workers={self.workers} needs the device auto, cpu or cuda, not {self.device}. "
                "CUDA_VISIBLE_DEVICES selects the GPUs"
            )
        return self

    def get_score(self, metrics: dict[str, float]) -> float:
        """Return the monitored value of `metrics`, negated if needed so that higher is better."""
        value = metrics[self.monitor]
        return -value if self.direction == "minimize" else value


class TrackingSettings(Settings):
    """The `tracking` section."""

    enabled: bool = Field(True, description="Record the run in MLflow.")
    experiment: str = Field("aes", min_length=1, description="The MLflow experiment.")
    name: str | None = Field(
        None,
        min_length=1,
        max_length=250,
        description="The name of a new run or sweep in MLflow; by default that of its directory.",
    )


class Recipe(Architecture):
    """An architecture, with the data and the settings to train it."""

    description: str = Field("", description="One line, for `aes recipes` and the model card.")
    seed: int = Field(0, ge=0, lt=2**63, description="Seeds the weights, batches and dropout.")
    start_from: str | None = Field(
        None, description="A trained model whose architecture, vocabulary and weights to fine-tune."
    )
    optimizer: ComponentField[Optimizer] = Field(cast("Any", "adamw"))
    callbacks: list[ComponentField[Callback]] = Field([])
    metrics: list[ComponentField[Metric]] = Field([])
    data: DataSettings
    training: TrainingSettings = TrainingSettings()
    tracking: TrackingSettings = TrackingSettings()

    @model_validator(mode="before")
    @classmethod
    def _add_monitored_metric(cls, config: Any) -> Any:
        """List the installed metric that `training.monitor` names, unless it is listed."""
        match config:
            case {"training": {"monitor": str(name)}} if (
                name in get_registry().components["metric"].entries
                and isinstance(specs := config.get("metrics", []), list)
                and not any(is_spec_of(spec, name) for spec in specs)
            ):
                return config | {"metrics": [*specs, name]}
        return config

    def build_metrics(self) -> list[Metric]:
        """Construct the components of `metrics`."""
        return [spec.build_component(0) for spec in self.metrics]

    @field_validator("start_from")
    @classmethod
    def _resolve_directory(cls, source: str | None) -> str | None:
        """Make a directory absolute, so that the resolved recipe runs from any directory."""
        if source and (path := Path(source).expanduser()).is_dir():
            return str(path.resolve())
        return source
