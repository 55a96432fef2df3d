"""Typed, checked settings: the base of methods, splits and data sets."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from peerage.core.errors import PeerageError

Probability = Annotated[float, Field(ge=0, le=1)]
Fraction = Annotated[float, Field(gt=0, lt=1)]


class Settings(BaseModel):
    """Immutable named values. A wrong type, range or name raises `PeerageError`."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def __init__(self, **values: Any) -> None:
        try:
            super().__init__(**values)
        except ValidationError as error:
            problems = (type(self)._describe(problem) for problem in error.errors())
            raise PeerageError("; ".join(problems)) from None
        self.__dict__["_given"] = values

    def changed(self, **values: Any) -> Self:
        """As if it had been built with these too, so that a new preset fills in its own values."""
        return type(self)(**self.__dict__["_given"] | values)

    @classmethod
    def _describe(cls, problem: Mapping[str, Any]) -> str:
        if not problem["loc"]:
            return problem["msg"].removeprefix("Value error, ")
        name = str(problem["loc"][0])
        if problem["type"] == "missing":
            return f"{name} must be set"
        if problem["type"] == "extra_forbidden":
            options = get_close_matches(name, cls.model_fields) or cls.model_fields
            return f"unknown option '{name}'; try {', '.join(options)}"
        reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
        return f"{name}={problem['input']!r}: {reason}"
