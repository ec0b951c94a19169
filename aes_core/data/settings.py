"""The `data` section of a recipe."""

import re
from collections import Counter
from pathlib import PurePath
from typing import Annotated, Any

from pydantic import (
    Discriminator,
    Field,
    Tag,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)

from aes_core.settings import Location, Settings


def is_on_hub(location: str) -> bool:
    """Return whether `location` is a Hub URI and not a local path."""
    return location.startswith("hf://")


class FieldSettings(Settings):
    """The field names of a corpus file's rows."""

    text_field: str | None = Field(None, description="The document's field, if it is unusual.")
    summary_field: str | None = Field(None, description="The summary's field, if it is unusual.")
    references_field: str | None = Field(
        None, description="The field that lists several summaries, if it is unusual."
    )


class MixtureEntry(FieldSettings):
    """One corpus of a mixture. A bare string is its `path`."""

    path: str = Field(
        min_length=1,
        description="As a single data.train. In a directory, the splits are found by file name.",
    )
    name: str = Field(
        pattern=r"^\w[\w. -]*$", description="Labels its scores; by default the path's base name."
    )
    weight: float | None = Field(
        None,
        ge=0,
        description="Its relative sampling probability; 0 only evaluates on it. If no corpus has "
        "a weight, each is sampled in proportion to its size. Otherwise the default is 1.",
    )
    validation: str | None = Field(None, description="As data.validation.")
    test: str | None = Field(None, description="As data.test.")
    terms: str = Field("", description="Its credit and licence, for the model card.")

    @model_validator(mode="before")
    @classmethod
    def _derive_name(cls, raw_entry: Any) -> Any:
        entry = {"path": raw_entry} if isinstance(raw_entry, str) else raw_entry
        if not isinstance(entry, dict) or not isinstance(entry.get("path"), str):
            return entry
        stems = (part.partition(".")[0].strip("*") for part in PurePath(entry["path"]).parts)
        names = [re.sub(r"[^\w-]", "_", stem) for stem in stems if stem not in ("", "train")]
        return {"name": names[-1] if names else "train"} | entry


_TrainingData = Annotated[
    Annotated[str, Field(min_length=1), Tag("path")]
    | Annotated[list[MixtureEntry], Field(min_length=1), Tag("mixture")],
    Discriminator(lambda value: "mixture" if isinstance(value, list) else "path"),
]


class DataSettings(FieldSettings):
    """The location of a corpus and of its splits."""

    root: Location = Field(".", description="The corpus's directory, or hf://datasets/OWNER/NAME.")
    train: _TrainingData = Field(
        description="File, directory or glob of the training pairs, under the root; or a list of "
        "corpora to mix, each with its own splits."
    )
    validation: str | None = Field(
        None, description="The same, to choose the best weights; else held out from training."
    )
    test: str | None = Field(
        None, description="The same, for the final scores; else held out from training."
    )
    split_seed: int = Field(0, description="Chooses the documents that are held out.")
    origin: str = Field("", description="Where to get the corpus; shown when it is missing.")
    terms: str = Field("", description="Its credit and licence, for the model card.")

    @field_validator("root", mode="wrap")
    @classmethod
    def _preserve_hub_uri(cls, root: object, validate_path: ValidatorFunctionWrapHandler) -> object:
        return root if isinstance(root, str) and is_on_hub(root) else validate_path(root)

    @field_validator("train")
    @classmethod
    def _validate_mixture(cls, train: str | list[MixtureEntry]) -> str | list[MixtureEntry]:
        if isinstance(train, list):
            name, count = Counter(entry.name for entry in train).most_common(1)[0]
            if count > 1:
                raise ValueError(f'{count} corpora are named "{name}". Give each a `name`')
            if all(entry.weight == 0 for entry in train):
                raise ValueError("at least one corpus needs a weight above 0")
        return train

    @property
    def mixture(self) -> list[MixtureEntry]:
        """The corpora to mix; empty for a single corpus."""
        return self.train if isinstance(self.train, list) else []

    @property
    def train_pattern(self) -> str:
        """`train` of a single corpus; empty for a mixture."""
        return self.train if isinstance(self.train, str) else ""

    def select_corpus(self, entry: MixtureEntry) -> "DataSettings":
        """Return the settings of the single corpus `entry`, which inherits the field names."""
        field_names = entry.model_dump(include=set(FieldSettings.model_fields), exclude_none=True)
        splits = {"train": entry.path, "validation": entry.validation, "test": entry.test}
        return self.model_copy(update=field_names | splits)
