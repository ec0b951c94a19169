"""The kinds of component, and the validation of a class against its interface."""

import inspect
from collections.abc import Iterator
from typing import Annotated, get_args

from pydantic import BaseModel, Field, ValidationError

from aes_core.errors import PluginError
from aes_core.interfaces.components import (
    Classifier,
    Component,
    DocumentEncoder,
    Embedder,
    Encoder,
    Feature,
    Objective,
    SentenceEncoder,
)
from aes_core.interfaces.experiment import Callback, Metric, Optimizer
from aes_core.interfaces.extraction import Combiner, Scorer, Selector
from aes_core.interfaces.readers import Reader, validate_reader_class
from aes_core.settings import Direction, Settings, format_validation_errors

BASE_CLASS_BY_KIND: dict[str, type[Component]] = {
    "reader": Reader,
    "embedder": Embedder,
    "feature": Feature,
    "sentence_encoder": SentenceEncoder,
    "document_encoder": DocumentEncoder,
    "classifier": Classifier,
    "objective": Objective,
    "scorer": Scorer,
    "selector": Selector,
    "combiner": Combiner,
    "metric": Metric,
    "optimizer": Optimizer,
    "callback": Callback,
}

LIST_VALUED_KEYS = {
    "features": "feature",
    "objectives": "objective",
    "metrics": "metric",
    "callbacks": "callback",
}
"""The recipe keys that take several components, with their kind."""

_SignalName = Annotated[str, Field(pattern=r"^(word|sentence)_[a-z0-9_]+$")]


class ComponentMetadata(BaseModel, frozen=True):
    """A validated component class as one `kind`. Signal names have their prefix."""

    kind: str
    name: str = Field(pattern=r"^[a-z][a-z0-9_-]*$")
    component: type[Component]
    Config: type[Settings]
    provides: tuple[_SignalName, ...]
    needs: tuple[_SignalName, ...]


def inspect_component(component: type[Component]) -> list[ComponentMetadata]:
    """Return the metadata of the class `component`, once for each kind that it inherits from.

    Raises:
        PluginError: The class lacks a method, has a wrong signature or has an invalid attribute.
    """
    label = getattr(component, "__name__", repr(component))
    ancestors = getattr(component, "__mro__", ())
    bases = {kind: base for kind, base in BASE_CLASS_BY_KIND.items() if base in ancestors}
    if not bases:
        base_names = ", ".join(base.__name__ for base in BASE_CLASS_BY_KIND.values())
        raise PluginError(f"{label} must be a class that inherits from one of: {base_names}.")
    if inspect.isabstract(component):
        raise PluginError(f"{label} must define {', '.join(component.__abstractmethods__)}.")
    if "objective" in bases and not issubclass(component.Config, Objective.Config):
        raise PluginError(f"{label}.Config must inherit from Objective.Config.")
    if issubclass(component, Reader):
        validate_reader_class(component)
    if "metric" in bases and getattr(component, "direction", None) not in get_args(Direction):
        raise PluginError(f'{label}.direction must be "minimize" or "maximize".')
    for base in bases.values():
        if errors := list(_find_signature_errors(component, base)):
            raise PluginError(" ".join(errors))
    try:
        return [_build_metadata(component, kind) for kind in bases]
    except ValidationError as error:
        raise PluginError(f"{label}.{'; '.join(format_validation_errors(error))}") from None


def _find_signature_errors(component: type[Component], base: type[Component]) -> Iterator[str]:
    """Yield an error for each overridden method that rejects its interface's arguments."""
    interfaces = [cls for cls in base.__mro__ if issubclass(cls, Component)]
    names = {name for cls in interfaces for name in vars(cls) if not name.startswith("_")}
    for name in sorted(names | {"__init__"}):
        expected, actual = getattr(base, name), getattr(component, name)
        if not inspect.isroutine(expected) or not inspect.isroutine(actual) or actual is expected:
            continue
        parameters = [key for key in inspect.signature(expected).parameters if key != "self"]
        needs_instance = inspect.isfunction(inspect.getattr_static(component, name))
        try:
            inspect.signature(actual).bind(*(["self"] if needs_instance else []), *parameters)
        except TypeError:
            yield f"{component.__name__}.{name} must accept ({', '.join(parameters)})."


def _build_metadata(component: type[Component], kind: str) -> ComponentMetadata:
    base, provides = BASE_CLASS_BY_KIND[kind], component.provides
    # A string, which lacks a tuple's comma, is left for pydantic to reject.
    if issubclass(base, Encoder) and not isinstance(provides, str):
        provides = tuple(f"{base.element}_{signal}" for signal in provides)
    return ComponentMetadata(
        kind=kind,
        name=getattr(component, "name", ""),
        component=component,
        Config=component.Config,
        provides=provides,
        needs=component.needs,
    )
