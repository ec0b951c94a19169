"""Plugin discovery: the hooks, and the registry of components, recipes, sweeps and models.

This module imports torch only when components are loaded.
"""

from __future__ import annotations

import inspect
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.metadata import entry_points
from importlib.util import spec_from_loader
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import pluggy

from aes_core.console import log
from aes_core.errors import InputError, PluginError, suggest_choices

if TYPE_CHECKING:
    from aes_core.interfaces.components import Component
    from aes_core.interfaces.metadata import ComponentMetadata

REGISTER_FUNCTION = "aes_core.register"
"""The plugin name of the classes that were passed to `register`."""

hookspec = pluggy.HookspecMarker("aes")
hookimpl = pluggy.HookimplMarker("aes")


class HookSpecs:
    """The hooks that a module in the entry point group `aes.plugins` may implement."""

    @hookspec
    def aes_components(self) -> Iterable[type[Component]]:  # type: ignore[empty-body]
        """Return component classes."""

    @hookspec
    def aes_recipes(self) -> Iterable[Path]:  # type: ignore[empty-body]
        """Return recipe files, each installed under its name without `.yaml`."""

    @hookspec
    def aes_sweeps(self) -> Iterable[Path]:  # type: ignore[empty-body]
        """Return sweep files, each installed as `sweeps/NAME`."""

    @hookspec
    def aes_models(self) -> Iterable[Path]:  # type: ignore[empty-body]
        """Return directories of models, or YAML files of networkless ones, installed by name."""

    @hookspec
    def aes_baseline_models(self) -> Iterable[str]:  # type: ignore[empty-body]
        """Return the names of installed models that `aes compare` scores beside every recipe."""

    @hookspec(firstresult=True)
    def aes_default_model(self) -> str | None:
        """Return the name of the installed model to load when the user names none."""


@dataclass(frozen=True)
class RegistryEntry[T]:
    """A `value`, and the name of the `plugin` that provides it."""

    plugin: str
    value: T


class Catalog[T]:
    """Entries of one kind by name. A name with two entries is an error when it is used.

    Args:
        noun: What an entry is called in messages.
        prefix: The start of every name.
    """

    def __init__(self, noun: str, prefix: str = "") -> None:
        self.noun = noun
        self.prefix = prefix
        self.entries: dict[str, list[RegistryEntry[T]]] = {}

    def __getitem__(self, name: str) -> RegistryEntry[T]:
        if name not in self.entries:
            hint = suggest_choices(name, self.entries)
            raise InputError(f'no {self.noun} is named "{name}". {hint}')
        if conflict := self.find_name_conflict(name):
            raise InputError(conflict)
        return self.entries[name][0]

    def find_name_conflict(self, name: str) -> str | None:
        """Return an error message if several plugins define `name`."""
        plugins = [entry.plugin for entry in self.entries[name]]
        if len(plugins) == 1:
            return None
        return f'the {self.noun} "{name}" is defined by {" and ".join(plugins)}. Uninstall one.'


@dataclass
class _Plugin:
    """A plugin's display `name`, its `module`, and the catalog entries of its `files`."""

    name: str
    module: object = None
    files: list[tuple[Catalog[Path], str, Path]] = field(default_factory=list)


class Registry:
    """Everything that the loaded plugins provide."""

    def __init__(self) -> None:
        self.recipes = Catalog[Path]("recipe")
        self.sweeps = Catalog[Path]("sweep", prefix="sweeps/")
        self.models = Catalog[Path]("model")
        self.plugin_files: list[Path] = []
        self._manager = pluggy.PluginManager("aes")
        self._manager.add_hookspecs(HookSpecs)
        self._has_discovered_plugins = False
        self._pending_plugins: list[_Plugin] = []  # Their components are not loaded.

    @cached_property
    def components(self) -> dict[str, Catalog[ComponentMetadata]]:
        """The components that `load_components` has loaded, by kind."""
        from aes_core.interfaces.metadata import BASE_CLASS_BY_KIND

        return {kind: Catalog(kind.replace("_", " ")) for kind in BASE_CLASS_BY_KIND}

    def discover_plugins(self) -> None:
        """Add the entry points, and the files in `AES_PLUGINS`, unless that has begun already.

        This finds their recipes, sweeps and models. Components need `load_components`.
        """
        # A plugin may call `register`, and so this method, while it is being imported.
        if self._has_discovered_plugins:
            return
        self._has_discovered_plugins = True
        for entry_point in entry_points(group="aes.plugins"):
            source = entry_point.dist.name if entry_point.dist else entry_point.module
            self._add_plugin(f"{entry_point.name} ({source})", entry_point.load)
        for name in filter(None, os.environ.get("AES_PLUGINS", "").split(os.pathsep)):
            self.add_plugin_file(Path(name))

    def load_components(self) -> None:
        """Load and validate the components of each plugin that was added since the last call."""
        while self._pending_plugins:
            plugin = self._pending_plugins.pop(0)
            with self._skip_on_error(plugin):
                self._add_components(plugin)

    def add_plugin_file(self, path: Path) -> None:
        """Load the Python file `path` as a plugin, unless it is loaded already."""
        path = path.expanduser().resolve()
        if path not in self.plugin_files:
            self.plugin_files.append(path)
            self._add_plugin(path.name, partial(_import_plugin_file, path))
            self.load_components()

    def register_component(self, component: type[Component]) -> None:
        """Add the class `component`, replacing any of its name that was added in this way."""
        from aes_core.interfaces.metadata import inspect_component

        all_metadata = inspect_component(component)
        for metadata in all_metadata:
            for entry in self.components[metadata.kind].entries.get(metadata.name, []):
                if entry.plugin != REGISTER_FUNCTION:
                    raise PluginError(
                        f'The name "{metadata.name}" is taken by the plugin {entry.plugin}.'
                    )
        for metadata in all_metadata:
            entry = RegistryEntry(REGISTER_FUNCTION, metadata)
            self.components[metadata.kind].entries[metadata.name] = [entry]

    def list_components(self) -> list[RegistryEntry[ComponentMetadata]]:
        """Return all components, sorted by kind and then by name."""
        return [
            entry
            for catalog in self.components.values()
            for name in sorted(catalog.entries)
            for entry in catalog.entries[name]
        ]

    def list_registered_classes(self) -> list[type[Component]]:
        """Return the classes that were passed to `register_component`."""
        entries = (entry for entry in self.list_components() if entry.plugin == REGISTER_FUNCTION)
        return list(dict.fromkeys(entry.value.component for entry in entries))

    def find_components(self, name: str) -> list[RegistryEntry[ComponentMetadata]]:
        """Return the components called `name`, or else all those of the plugin called `name`."""
        entries = self.list_components()
        matches = [entry for entry in entries if entry.value.name == name]
        matches = matches or [entry for entry in entries if entry.plugin.split()[0] == name]
        if not matches:
            hint = suggest_choices(name, {entry.value.name for entry in entries})
            raise InputError(f'No component or plugin is named "{name}". {hint}')
        return matches

    def find_name_conflicts(self) -> list[str]:
        """Return an error message for each name that several plugins define."""
        catalogs: list[Catalog[Any]] = [self.recipes, self.sweeps, self.models]
        catalogs += self.components.values()
        messages = (
            catalog.find_name_conflict(name) for catalog in catalogs for name in catalog.entries
        )
        return list(filter(None, messages))

    def get_default_model(self) -> str:
        """Return the name of the installed model to load when the user names none."""
        if not (name := self._manager.hook.aes_default_model()):
            raise InputError("No plugin provides a default model. Name one with --model.")
        return str(name)

    def list_baseline_models(self) -> list[str]:
        """Return the names of the installed models that every comparison includes."""
        return sorted(set(chain.from_iterable(self._manager.hook.aes_baseline_models())))

    def _add_plugin(self, name: str, load_module: Callable[[], object]) -> None:
        """Add the files that a plugin provides or, if it is broken, log a warning."""
        catalogs = {
            "aes_recipes": self.recipes,
            "aes_sweeps": self.sweeps,
            "aes_models": self.models,
        }
        plugin = _Plugin(name)
        with self._skip_on_error(plugin):
            module = load_module()
            if self._manager.is_registered(module):
                raise PluginError("Another entry point names the same module.")
            plugin.module = module
            # The suffix distinguishes plugin files with the same base name.
            self._manager.register(module, f"{name} {id(module)}")
            self._manager.check_pending()
            for hook, catalog in catalogs.items():
                for path in map(Path, self._call_hook(plugin, hook)):
                    key = catalog.prefix + path.name.removesuffix(".yaml")
                    catalog.entries.setdefault(key, []).append(RegistryEntry(name, path))
                    plugin.files.append((catalog, key, path))
            self._pending_plugins.append(plugin)

    def _add_components(self, plugin: _Plugin) -> None:
        from aes_core.interfaces.metadata import inspect_component

        classes = self._call_hook(plugin, "aes_components")
        for metadata in list(chain.from_iterable(map(inspect_component, classes))):
            entries = self.components[metadata.kind].entries.setdefault(metadata.name, [])
            # A class that the plugin also passed to `register` belongs to the plugin.
            if (duplicate := RegistryEntry(REGISTER_FUNCTION, metadata)) in entries:
                entries.remove(duplicate)
            entries.append(RegistryEntry(plugin.name, metadata))

    def _call_hook(self, plugin: _Plugin, hook: str) -> Iterable[Any]:
        other_modules = self._manager.get_plugins() - {plugin.module}
        return chain.from_iterable(self._manager.subset_hook_caller(hook, other_modules)())

    @contextmanager
    def _skip_on_error(self, plugin: _Plugin) -> Iterator[None]:
        """If the block raises, remove all that `plugin` has added, and log a warning."""
        try:
            yield
        except (Exception, SystemExit) as error:
            if plugin.module is not None and self._manager.is_registered(plugin.module):
                self._manager.unregister(plugin.module)
            for catalog, key, path in plugin.files:
                catalog.entries[key].remove(RegistryEntry(plugin.name, path))
                if not catalog.entries[key]:
                    del catalog.entries[key]
            log.warning(f"The plugin {plugin.name} is skipped. {type(error).__name__}: {error}")


def _import_plugin_file(path: Path) -> ModuleType:
    """Import `path`. Unless it implements `aes_components`, it provides each class it defines."""
    from aes_core.interfaces.components import Component

    name = f"_aes_file_{zlib.crc32(bytes(path)):08x}"
    finder = _PluginFileFinder(name, path)
    sys.meta_path.append(finder)
    try:
        module = import_module(name)
    finally:
        sys.meta_path.remove(finder)
    classes = [
        cls
        for _, cls in inspect.getmembers(module, inspect.isclass)
        if issubclass(cls, Component) and cls.__module__ == name
    ]
    # A class without a name is either a base class, or a mistake that validation will report.
    components = [cls for cls in classes if "name" in vars(cls) or not cls.__subclasses__()]
    vars(module).setdefault("aes_components", hookimpl(lambda: components))
    return module


@dataclass
class _PluginFileFinder:
    """Lets the import system load the file `path` as the module `name`."""

    name: str
    path: Path

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        loader = SourceFileLoader(name, str(self.path))
        return spec_from_loader(name, loader) if name == self.name else None


@cache
def create_registry() -> Registry:
    """Return the registry of this process, which is empty until `get_registry` is called."""
    return Registry()


def get_registry() -> Registry:
    """Return the registry of this process, with the installed plugins loaded."""
    registry = create_registry()
    registry.discover_plugins()
    registry.load_components()
    return registry


def register[C: Component](component: type[C]) -> type[C]:
    """Make the class `component` available to recipes in this process and in its sweeps.

    Returns:
        `component`, so that this function works as a decorator.

    Raises:
        PluginError: The class violates its interface, or a plugin has a component of its name.
    """
    get_registry().register_component(component)
    return component
