"""Map between a dataclass and its stored form, so that renaming a field cannot change a file."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class RecordSchema:
    record_type: str
    """The dataclass's dotted name, since it may be in a higher layer. A test checks `fields`."""
    fields: Mapping[str, str]
    """The attribute name for each stored key, in the order of writing."""

    def serialize(self, record: object) -> dict[str, Any]:
        return {key: getattr(record, attribute) for key, attribute in self.fields.items()}

    def deserialize[T](self, create_record: Callable[..., T], content: Mapping[str, Any]) -> T:
        """Raise KeyError for an unknown key. A missing key takes the field's default."""
        return create_record(**{self.fields[key]: value for key, value in content.items()})
