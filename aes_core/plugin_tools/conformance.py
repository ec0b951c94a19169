"""Running the conformance checks on a component."""

import inspect
import json
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from aes_core.errors import AesError, InputError, PluginError
from aes_core.interfaces.components import Component
from aes_core.interfaces.metadata import inspect_component
from aes_core.interfaces.readers import Reader
from aes_core.interfaces.registry import get_registry
from aes_core.model.component_spec import ComponentSpec
from aes_core.plugin_tools.checks import CHECK_PREREQUISITES, CHECKS
from aes_core.plugin_tools.harness import ComponentTestHarness
from aes_core.plugin_tools.reader_checks import SAMPLE_CHECKS, check_malformed_input

_CONFIG_ADVICE = """Give each option a JSON-serializable type, and make validators idempotent."""
_SHAPE_ADVICE = """Set self.output_dim in the constructor, return one row per sequence, and return
every signal that `provides` names, with a row for each element."""
_EXCEPTION_ADVICE = "It raised this on a first small batch. Fix that line, or the option."


@dataclass(frozen=True)
class CheckResult:
    """The result of the check `name` on `subject`, such as "sentence_encoder blstm"."""

    subject: str
    name: str
    error: str | None = None
    advice: str = ""
    is_skipped: bool = False

    def __str__(self) -> str:
        if self.error is None:
            return f"{'skip' if self.is_skipped else 'ok  '} {self.name}"
        return (
            f"FAIL {self.name}\n     {self.error}\n     Usual fix: {' '.join(self.advice.split())}"
        )


def check_component(component: str | type[Component], **options: Any) -> None:
    """Verify that a component keeps the contract of its interface.

    Args:
        component: A class, or the name of an installed component or plugin.
        **options: Values for its `Config`.

    Raises:
        PluginError: With each failed check and its usual fix.
    """
    if failures := [result for result in run_checks(component, options) if result.error]:
        raise PluginError("\n".join(f"{result.subject}: {result}" for result in failures))


def run_checks(component: str | type[Component], options: dict[str, Any]) -> Iterator[CheckResult]:
    """Yield the result of each check on `component` with `options`, as for `check_component`."""
    if isinstance(component, str):
        all_metadata = [entry.value for entry in get_registry().find_components(component)]
    else:
        all_metadata = inspect_component(component)
    for metadata in all_metadata:
        config = metadata.Config.parse_options(options, f"{metadata.name}.")
        with torch.random.fork_rng(devices=[]):
            yield from _check_spec(ComponentSpec("", metadata, config))


def _check_spec(spec: ComponentSpec[Any]) -> Iterator[CheckResult]:
    subject = f"{spec.metadata.kind} {spec.metadata.name}"
    passed_checks = set()
    harnesses: list[ComponentTestHarness] = []

    def run_check(name: str, check: Callable[[], object], advice: str) -> CheckResult:
        try:
            check()
        except InputError:
            raise
        except Exception as error:
            if advice is _SHAPE_ADVICE and not isinstance(error, PluginError | AttributeError):
                advice = _EXCEPTION_ADVICE
            return CheckResult(subject, name, _describe_error(error, spec.component), advice)
        passed_checks.add(name)
        return CheckResult(subject, name)

    yield run_check("config", partial(_check_config_round_trip, spec), _CONFIG_ADVICE)
    if issubclass(spec.component, Reader):
        reader = spec.component(spec.config, 0)
        for name, reader_check in SAMPLE_CHECKS.items():
            if reader.sample and (name == "sample" or "sample" in passed_checks):
                yield run_check(name, partial(reader_check, reader), reader_check.__doc__ or "")
            else:
                yield CheckResult(subject, name, is_skipped=True)
        advice = check_malformed_input.__doc__ or ""
        yield run_check("malformed input", partial(check_malformed_input, reader), advice)
        return
    yield run_check(
        "shapes and signals", lambda: harnesses.append(ComponentTestHarness(spec)), _SHAPE_ADVICE
    )
    for name, check in CHECKS.items():
        if name == "budgets" and spec.metadata.kind not in ("selector", "combiner"):
            continue
        if harnesses and passed_checks >= CHECK_PREREQUISITES.get(name, set()):
            yield run_check(name, partial(check, harnesses[0]), check.__doc__ or "")
        else:
            yield CheckResult(subject, name, is_skipped=True)


def _check_config_round_trip(spec: ComponentSpec[Any]) -> None:
    restored = spec.metadata.Config.model_validate(json.loads(json.dumps(spec.config.dump())))
    if restored != spec.config:
        raise PluginError(f"Saved as {spec.config!r}, it is read back as {restored!r}.")


def _describe_error(error: Exception, component: type[Component]) -> str:
    """Return the message of `error`, with the last traceback line in the component's own file."""
    if isinstance(error, AesError):
        return str(error)
    methods = filter(inspect.isfunction, vars(component).values())
    files = {method.__code__.co_filename for method in methods}
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename in files
    ]
    location = f" ({frames[-1].filename} line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{location}"
