"""`aes plugins new`: a package with one working component, a recipe and a test."""

import re
from pathlib import Path
from string import Template

from aes_core.errors import InputError, suggest_choices
from aes_core.interfaces.metadata import BASE_CLASS_BY_KIND
from aes_core.interfaces.registry import get_registry
from aes_core.storage import replace_atomically

_TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"


def write_plugin(name: str, kind: str, parent_directory: Path) -> Path:
    """Write the package of a component `name` of `kind` in `parent_directory`, and return it.

    Raises:
        InputError: `kind` is unknown, or `name` is invalid or taken.
    """
    kind, identifier = kind.replace("-", "_"), name.replace("-", "_")
    if kind not in BASE_CLASS_BY_KIND:
        hint = suggest_choices(kind, BASE_CLASS_BY_KIND)
        raise InputError(f'--kind: there is no kind "{kind}". {hint}')
    if not re.fullmatch(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*", name):
        raise InputError(f'"{name}" is not a valid name. Use one such as "gated" or "my_lstm".')
    registry = get_registry()
    plugin_names = (entry.plugin.split()[0] for entry in registry.list_components())
    taken_names = {
        "recipes",
        *plugin_names,
        *registry.components[kind].entries,
        *registry.recipes.entries,
    }
    if {name, identifier} & taken_names:
        raise InputError(f'An installed plugin, {kind} or recipe is named "{name}". Use another.')
    if (directory := parent_directory / f"aes-{name}").exists():
        raise InputError(f"{directory} already exists.")
    class_name = f"{identifier}_{kind.rpartition('_')[2]}".title().replace("_", "")
    values = {"name": name, "package": f"aes_{identifier}", "cls": class_name, "kind": kind}
    has_own_recipe = (_TEMPLATE_DIRECTORY / f"recipe_{kind}.txt").exists()
    template_by_path = {
        "pyproject.toml": "pyproject",
        "README.md": "readme",
        f"aes_{identifier}/__init__.py": "hooks",
        f"aes_{identifier}/component.py": kind,
        f"aes_{identifier}/recipes/{name}.yaml": f"recipe_{kind}" if has_own_recipe else "recipe",
        f"tests/test_{identifier}.py": "test",
    }
    with replace_atomically(directory) as temporary_path:
        for path, template_name in template_by_path.items():
            template = Template((_TEMPLATE_DIRECTORY / f"{template_name}.txt").read_text("utf-8"))
            (temporary_path / path).parent.mkdir(parents=True, exist_ok=True)
            (temporary_path / path).write_text(template.substitute(values), encoding="utf-8")
    return directory
