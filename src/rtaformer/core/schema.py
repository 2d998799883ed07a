"""The base of everything that is read from JSON or YAML, and plain messages for what fails to validate."""

from typing import Any, Self, get_args, get_origin

import jiter
from pydantic import BaseModel, ConfigDict, ValidationError

from rtaformer.core.errors import InputError


def parse_json(text: str) -> Any:
    """Unlike `json.loads`, it refuses a key that is given twice, and endless nesting."""
    try:
        return jiter.from_json(text.encode(), catch_duplicate_keys=True)
    except ValueError as error:
        cause = str(error).replace("Detected duplicate key", "an object has a duplicate key,")
        cause = cause if "\n" in text else cause.replace(" line 1 column", " column")
        raise InputError(f"not valid JSON ({cause})") from None


class Strict(BaseModel):
    """Frozen, finite, and with no unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def from_data(cls, data: Any) -> Self:
        try:
            return cls.model_validate(data)
        except ValidationError as error:
            raise InputError(_explain(error)) from None

    @classmethod
    def sections(cls) -> set[str]:
        """The keys, at any depth, that hold further keys."""
        return {
            key
            for name, field in cls.model_fields.items()
            for kind in (field.annotation, *get_args(field.annotation))
            if get_origin(kind) is None and isinstance(kind, type) and issubclass(kind, Strict)
            for key in (name, *kind.sections())
        }

    @classmethod
    def from_json(cls, text: str) -> Self:
        return cls.from_data(parse_json(text))


class Foreign(Strict):
    """For another tool's files, which have keys that we do not need."""

    model_config = ConfigDict(extra="ignore")


def _explain(error: ValidationError) -> str:
    # A misspelt key is both unknown and missing; its spelling is the more useful half.
    fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
    # Parts in angle brackets name the branch of a union, which is no part of the user's file.
    key = ".".join(str(part) for part in fault["loc"] if not str(part).startswith("<"))
    match fault["type"]:
        case "extra_forbidden":
            return f"unknown key {key!r}"
        case "missing":
            return f"{key} is missing"
        case "model_type" | "dict_type":
            message = f"expected keys and values (got {fault['input']!r:.60})"
        case "value_error":
            message = str(fault["ctx"]["error"])
        case _:
            message = f"{fault['msg'][0].lower()}{fault['msg'][1:]} (got {fault['input']!r:.60})"
    return f"{key}: {message}" if key else message
