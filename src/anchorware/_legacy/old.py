"""A record of an earlier format, with the name of its kind and its fields as they were stored."""

from typing import Any


class Old:
    """Its fields read as attributes. Those that an older version lacked are read with `get`."""

    def __init__(self, record: str, fields: dict[str, Any]) -> None:
        self.record, self.fields = record, fields

    def get(self, name: str, otherwise: Any = None) -> Any:
        return self.fields.get(name, otherwise)

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("fields", ()):
            return self.fields[name]
        if name.startswith("_read_"):  # a pickled page names the method that would read it
            return None
        raise AttributeError(name)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "record" in vars(self):  # an old class's attributes
            self.fields.update(state)
        else:
            vars(self).update(state)


def from_pickled_records(content: Any, done: dict[int, Any]) -> Any:
    """The records in a pickle of format 3. `done` keeps shared objects shared."""
    if type(content) in (list, tuple):
        return type(content)(from_pickled_records(item, done) for item in content)
    if type(content) is not dict:
        return content
    if id(content) not in done:
        ((kind, body),) = content.items()
        if kind == "remote":
            return Old(kind, {"arguments": body})
        body = {name: from_pickled_records(item, done) for name, item in body.items()}
        done[id(content)] = body if kind == "dict" else Old(kind, body)
    return done[id(content)]
