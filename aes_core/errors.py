"""Exceptions that the command line reports as a message instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class AesError(Exception):
    """An error whose message gives the location, the cause and the fix."""

    exit_code = 1


class InputError(AesError, ValueError):
    """An error in the user's input: a recipe, a file or an option."""

    exit_code = 2


class ConfigValidationError(InputError):
    """All validation `errors` of the recipe or sweep file `source`."""

    def __init__(self, source: str, errors: list[str]) -> None:
        super().__init__(source, errors)
        self.source, self.errors = source, errors

    def __str__(self) -> str:
        count = f"{len(self.errors)} errors" if len(self.errors) > 1 else "an error"
        return "\n  ".join([f"{self.source} has {count}:", *self.errors])


class PluginError(AesError):
    """A component violates its interface."""


def suggest_choices(name: str, choices: Iterable[str]) -> str:
    """Return a hint that lists `choices`, starting with the closest match to the invalid `name`."""
    names = sorted(choices)
    listing = f"Choose from: {', '.join(names)}." if names else "There is none to choose from."
    matches = get_close_matches(name, names, n=1)
    return f'Did you mean "{matches[0]}"? {listing}' if matches else listing
