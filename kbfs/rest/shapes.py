"""The shapes of JSON bodies. Those of answers are derived from the Python API's records."""

import functools
from collections.abc import Collection
from typing import Annotated, Any, get_type_hints

from pydantic import BaseModel, BeforeValidator, ConfigDict, create_model, model_validator

from kbfs.model.phrases import for_json

# A diff has the bytes of its documents, which need not be UTF-8.
Diff = Annotated[str, BeforeValidator(for_json)]


class Body(BaseModel):
    """What a request sends. A field that is misspelt or of another type is an error, since to
    pass over a `dry_run` would do harm."""

    # With a limit on their length, strings are also checked to be Unicode.
    model_config = ConfigDict(extra="forbid", strict=True, str_max_length=2**20)


class Shape(BaseModel):
    """What an answer has. It can be made from a record."""

    model_config = ConfigDict(from_attributes=True)

    @model_validator(mode="before")
    @classmethod
    def _as_the_command_line_gives_it(cls, record: Any) -> Any:
        return record.as_json() if hasattr(record, "as_json") else record


def shape_of(record: type, *, without: Collection[str] = (), **fields: Any) -> Any:
    """The shape with a record's name and fields. `fields` adds to those, or changes their types."""
    types = {name: kind for name, kind in get_type_hints(record).items() if name not in without}
    return create_model(record.__name__, __base__=Shape, __doc__=record.__doc__, **types | fields)


@functools.cache
def page_shape(item: Any) -> Any:
    """The shape of a page of a list."""
    doc = "A part of a list. Send `next` as `after` for the next part; it is null at the end."
    return create_model(
        f"{item.__name__}Page", __base__=Shape, __doc__=doc, items=list[item], next=str | None
    )
