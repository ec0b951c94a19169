"""A recipe's choice of one component: `{type: NAME, ...options}`, or just `NAME`."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, cast, get_args

from pydantic import GetJsonSchemaHandler, GetPydanticSchema
from pydantic_core import core_schema

from aes_core.errors import InputError, suggest_choices
from aes_core.interfaces.components import Component, Encoder, Trainable
from aes_core.interfaces.extraction import Combiner
from aes_core.interfaces.metadata import BASE_CLASS_BY_KIND, LIST_VALUED_KEYS, ComponentMetadata
from aes_core.interfaces.registry import RegistryEntry, get_registry
from aes_core.settings import ConfigDictionary, Settings, is_saving_model


@dataclass(frozen=True)
class ComponentSpec[C: Component]:
    """A component class from `plugin`, with its validated `config`."""

    plugin: str
    metadata: ComponentMetadata
    config: Settings

    @property
    def component(self) -> type[C]:
        return cast("type[C]", self.metadata.component)

    def get_files_directory(self, files_root: Path) -> Path:
        """Return the component's own subdirectory of a saved model's `files_root`."""
        return files_root / f"{self.metadata.kind}-{self.metadata.name}"

    def build_component(self, input_dim: int, files_root: Path | None = None) -> C:
        """Construct the component for `input_dim`, from a saved model's `files_root` if given."""
        if files_root and issubclass(self.component, Trainable):
            directory = self.get_files_directory(files_root)
            if directory.is_dir():
                return self.component.from_files(self.config, input_dim, directory)
            if self.component.requires_files:
                raise InputError(f"The saved model is corrupt: {directory} is missing.")
        return self.component(self.config, input_dim)

    def dump(self, is_saving_model: bool = False) -> ConfigDictionary:
        """Return the long form. With `is_saving_model`, it has no local paths."""
        return {"type": self.metadata.name} | self.config.dump(is_saving_model)


def expand_short_form(raw_spec: Any) -> Any:
    """Return `{"type": raw_spec}` for a bare name, and any other `raw_spec` unchanged."""
    return {"type": raw_spec} if isinstance(raw_spec, str) else raw_spec


def is_spec_of(raw_spec: Any, name: str) -> bool:
    """Return whether `raw_spec`, in either form, selects the component `name`."""
    long_form = expand_short_form(raw_spec)
    return isinstance(long_form, dict) and long_form.get("type") == name


def _find_registry_entry(kind: str, raw_spec: Any) -> RegistryEntry[ComponentMetadata]:
    catalog, raw_spec = get_registry().components[kind], expand_short_form(raw_spec)
    if not isinstance(raw_spec, dict) or not isinstance(raw_spec.get("type"), str):
        raise InputError(f'needs a "type". {suggest_choices("", catalog.entries)}')
    return catalog[raw_spec["type"]]


def _build_core_schema(annotation: Any, _: object) -> core_schema.CoreSchema:
    (kind,) = (kind for kind, base in BASE_CLASS_BY_KIND.items() if (base,) == get_args(annotation))

    def validate_spec(raw_spec: Any, info: Any) -> ComponentSpec[Any]:
        entry = _find_registry_entry(kind, raw_spec)
        options = {
            key: value for key, value in expand_short_form(raw_spec).items() if key != "type"
        }
        config = entry.value.Config.model_validate(options, context=info.context)
        return ComponentSpec(entry.plugin, entry.value, config)

    def build_json_schema(_: object, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        """Allow a name, a type with its options, or options for an inherited type."""
        entries = get_registry().components[kind].entries
        forms: list[Any] = [{"enum": sorted(entries)}]
        for name, (entry, *_conflicts) in sorted(entries.items()):
            schema = handler.resolve_ref_schema(
                handler(entry.value.Config.__pydantic_core_schema__)
            )
            properties = {"type": {"const": name}} | schema["properties"]
            forms.append(
                {"type": "object", "properties": properties, "additionalProperties": False}
            )
        return {"anyOf": forms}

    return core_schema.with_info_plain_validator_function(
        validate_spec,
        serialization=core_schema.plain_serializer_function_ser_schema(
            lambda spec, info: spec.dump(is_saving_model(info)), info_arg=True
        ),
        metadata={"pydantic_js_functions": [build_json_schema]},
    )


type ComponentField[C: Component] = Annotated[
    ComponentSpec[C], GetPydanticSchema(_build_core_schema)
]
"""`ComponentField[Scorer]` is the type of a recipe key that takes any installed scorer."""


def find_missing_signals(config: ConfigDictionary) -> Iterator[str]:
    """Yield an error for each signal that a component in `config` needs and does not get.

    It reads the raw recipe, so that these errors are reported together with all others.
    """
    try:
        components = {
            path: _find_registry_entry(kind, raw_spec).value
            for path, kind, raw_spec in _iter_raw_specs(config)
        }
    except InputError:
        return  # Field validation reports it, and that component's signals are unknown.
    all_signals = {signal for metadata in components.values() for signal in metadata.provides}
    # The forward pass runs the encoders and then each objective, in the order of `components`.
    computed_signals = {
        signal
        for metadata in components.values()
        if issubclass(metadata.component, Encoder)
        for signal in metadata.provides
    }
    for path, metadata in components.items():
        available = computed_signals if issubclass(metadata.component, Trainable) else all_signals
        for signal in sorted(set(metadata.needs) - available):
            problem = f'{path}: "{metadata.name}" needs the signal {signal}'
            if signal in all_signals:
                yield f"{problem}, which is computed after it. List its provider first."
            else:
                hint = _suggest_alternatives(metadata.kind, signal, available)
                yield f"{problem}, which nothing in this recipe provides. {hint}"
        computed_signals |= set(metadata.provides)


def _iter_raw_specs(config: ConfigDictionary) -> Iterator[tuple[str, str, Any]]:
    """Yield the dotted path, the kind and the raw spec of each component in `config`."""
    for kind in BASE_CLASS_BY_KIND:
        if kind not in LIST_VALUED_KEYS.values() and config.get(kind):
            yield kind, kind, config.get(kind)
    for key, kind in LIST_VALUED_KEYS.items():
        if isinstance(raw_specs := config.get(key), list):
            yield from ((f"{key}.{index}", kind, spec) for index, spec in enumerate(raw_specs))


def _suggest_alternatives(kind: str, signal: str, available: set[str]) -> str:
    """Suggest components of `kind` that need only `available`, and providers of `signal`."""
    installed = [entry.value for entry in get_registry().list_components()]
    replacements = [
        other for other in installed if other.kind == kind and available >= set(other.needs)
    ]
    providers = [other for other in installed if signal in other.provides]
    key_by_kind = {kind: key for key, kind in LIST_VALUED_KEYS.items()}
    overrides = [
        f"{key_by_kind[other.kind]}=[{other.name}]"
        if other.kind in key_by_kind
        else f"{other.kind}={other.name}"
        for other in [*replacements, *providers]
    ]
    hint = f"Compatible choices: {', or '.join(overrides) or 'none installed'}."
    if encoder_kinds := [other.kind for other in providers if issubclass(other.component, Encoder)]:
        hint += (
            f' A {encoder_kinds[0]} of your own lists "{signal.partition("_")[2]}" in `provides`, '
            "and returns it in its Encoding."
        )
    return hint


def find_default_combiner(signals: set[str]) -> ComponentSpec[Combiner]:
    """Return the default combiner that needs the most of `signals`, and no other signal."""
    entries = [
        entry
        for entry in get_registry().list_components()
        if issubclass(component := entry.value.component, Combiner)
        and component.is_default
        and signals >= set(component.needs)
    ]
    entry = max(entries, key=lambda entry: len(entry.value.needs))
    return ComponentSpec(entry.plugin, entry.value, entry.value.Config())
