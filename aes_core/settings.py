"""The pydantic base class of every recipe section and component config."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ModelWrapValidatorHandler,
    PlainSerializer,
    SerializationInfo,
    ValidationError,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails, InitErrorDetails, PydanticCustomError

from aes_core.errors import ConfigValidationError, InputError, suggest_choices

ConfigDictionary = dict[str, Any]
"""Nested settings before validation, as YAML gives them."""

Direction = Literal["minimize", "maximize"]
"""The direction in which a metric improves."""


def get_model_directory(info: ValidationInfo) -> Path | None:
    """From a field validator's `info`: the saved model whose recipe is being parsed, or None."""
    return info.context.get("model_directory") if info.context else None


def is_saving_model(info: SerializationInfo) -> bool:
    """From a field serializer's `info`: whether the value goes into a model that may be shared."""
    return bool(info.context and info.context.get("is_saving_model"))


def _resolve_location(path: str, info: ValidationInfo) -> str:
    if directory := get_model_directory(info):
        if Path(path).name != path or path == "..":
            raise ValueError(f"{path} is outside the model's directory")
        return str(directory / path)
    return str(Path(path).expanduser().resolve())


def _serialize_location(path: str, info: SerializationInfo) -> str:
    return Path(path).name if is_saving_model(info) else path


Location = Annotated[str, AfterValidator(_resolve_location), PlainSerializer(_serialize_location)]
"""A path, made absolute so that a resolved recipe runs from any directory.

A saved model keeps only its base name, which then refers to the model's own directory.
"""


class Settings(BaseModel):
    """Immutable options. An unknown key is an error that suggests the valid ones."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        validate_default=True,
    )

    @classmethod
    def parse(
        cls, config: ConfigDictionary, source: str, model_directory: Path | None = None
    ) -> Self:
        """Validate the content of a file.

        Args:
            config: The parsed YAML.
            source: The file's name, for messages.
            model_directory: The saved model that the file belongs to, if any.

        Raises:
            ConfigValidationError: With every error, each prefixed by its dotted path.
        """
        errors = list(cls.find_cross_field_errors(config))
        try:
            settings = cls.model_validate(config, context={"model_directory": model_directory})
        except ValidationError as error:
            errors = [*format_validation_errors(error), *errors]
        if errors:
            raise ConfigValidationError(source, errors)
        return settings

    @classmethod
    def parse_options(cls, options: ConfigDictionary, prefix: str = "") -> Self:
        """Validate a caller's `options`. The `InputError` puts `prefix` before each key."""
        try:
            return cls.model_validate(options)
        except ValidationError as error:
            messages = (prefix + message for message in format_validation_errors(error))
            raise InputError("; ".join(messages)) from None

    @classmethod
    def find_cross_field_errors(cls, config: ConfigDictionary) -> Iterable[str]:
        """Return errors between the keys of the raw `config`, even if some keys are invalid."""
        return ()

    def dump(self, is_saving_model: bool = False) -> ConfigDictionary:
        """Return every key, as `parse` reads it. With `is_saving_model`, without local paths."""
        return self.model_dump(mode="json", context={"is_saving_model": is_saving_model})

    @field_validator("*", mode="wrap")
    @classmethod
    def _reject_boolean_for_number(
        cls, raw_value: Any, handler: ValidatorFunctionWrapHandler
    ) -> Any:
        value = handler(raw_value)
        if isinstance(raw_value, bool) and not isinstance(value, bool):
            raise ValueError(f"should be a number, not {str(raw_value).lower()}")
        return value

    @model_validator(mode="wrap")
    @classmethod
    def _rewrite_errors(cls, raw_value: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        # Messages are rewritten here because only this class knows its valid keys.
        try:
            return handler(raw_value)
        except ValidationError as error:
            rewritten = [
                InitErrorDetails(
                    type=PydanticCustomError(
                        "rewritten", "{text}", {"text": cls._format_error(details)}
                    ),
                    loc=details["loc"],
                    input=details["input"],
                )
                for details in error.errors()
            ]
            raise ValidationError.from_exception_data(cls.__name__, rewritten) from None

    @classmethod
    def _format_error(cls, details: ErrorDetails) -> str:
        match details["type"]:
            case "rewritten":
                return details["msg"]
            case "value_error":
                return str(details["ctx"]["error"])
            case "extra_forbidden":
                return f"unknown key. {suggest_choices(str(details['loc'][-1]), cls.model_fields)}"
            case "missing":
                return "is required"
            case "model_type":
                hint = suggest_choices("", cls.model_fields)
                return f"should be a mapping, not {details['input']!r}. {hint}"
        expectation = details["msg"].removeprefix("Input ").split(", unable to")[0]
        return f"{expectation}, not {details['input']!r}"


def format_validation_errors(error: ValidationError) -> Iterator[str]:
    """Yield one line per problem in `error`, prefixed by its dotted path."""
    for details in error.errors():
        path = ".".join(map(str, details["loc"]))
        message = details["msg"].removeprefix("Value error, ")
        yield f"{path}: {message}" if path else message
