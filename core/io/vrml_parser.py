"""The syntax of VRML 97: text to a tree of nodes."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from core.io import validation
from core.storage.limits import MAX_FILE_BYTES

# A run of decimal numbers is one token, so that long arrays are parsed by numpy.
TOKEN = re.compile(
    r'#[^\n]*|"(?:[^"\\]|\\.)*+"|[][{}]'
    r"|(?:(?![-+]?0[xX])[-+]?\.?\d[\d.]*+(?:[eE][-+]?\d++)?[\s,]*+)++"
    r'|[^][{}\s,"#]+',
    re.DOTALL,
)
NUMBER_START = re.compile(r"[-+]?\.?\d")
TOKEN_COST_BYTES = 4096
"""The cost of a non-numeric token toward the size limit, which thereby bounds parsing time."""


@dataclass(frozen=True, eq=False)
class Node:
    type_name: str
    fields: dict[str, Any] = field(default_factory=dict)
    """Omits fields that are NULL or an empty list, which are equivalent to absent fields."""


class VrmlParser:
    def __init__(self, text: str) -> None:
        self._tokens = [token for token in TOKEN.findall(text) if token[0] != "#"][::-1]
        self._definitions: dict[str, tuple[Any, int]] = {}
        """The value and the expanded size of each DEF, by name."""
        self._expanded_size = 0
        """Bytes parsed so far with every USE expanded, since nested USEs grow exponentially."""

    def parse_scene(self) -> list[Any]:
        nodes = []
        while self._tokens:
            if not self._skip_declaration():
                nodes.append(self._parse_value())
        return nodes

    def _parse_value(self) -> Any:
        """Return a Node, a list, an array of numbers, a string, a boolean or None."""
        if self._tokens and NUMBER_START.match(self._tokens[-1]):
            return self._parse_numbers()
        token = self._pop_token()
        if token == "DEF":
            name = self._pop_token()
            size_before = self._expanded_size
            value = self._parse_value()
            self._definitions[name] = (value, self._expanded_size - size_before)
            return value
        if token == "USE":
            if (name := self._pop_token()) not in self._definitions:
                raise validation.ParseError(f"it has USE {name[:40]} without a DEF of that name")
            value, size = self._definitions[name]
            self._add_expanded_size(size)
            return value
        if token == "[":
            items = []
            while not self._accept_token("]"):
                if not self._skip_declaration():
                    items.append(self._parse_value())
            if len(items) == 1 and isinstance(items[0], np.ndarray):
                return items[0]
            return items or None
        if token.startswith('"'):
            return re.sub(r'\\(["\\])', r"\1", token[1:-1])
        if token in ("NULL", "TRUE", "FALSE"):
            return None if token == "NULL" else token == "TRUE"
        if not self._tokens or self._tokens[-1] == "{":
            return self._parse_node(token)
        return token

    def _parse_node(self, type_name: str) -> Node:
        node = Node(type_name)
        if type_name == "Script":  # its body declares fields, which other nodes cannot
            self._skip_block()
            return node
        self._pop_token()
        while not self._accept_token("}"):
            if not self._skip_declaration():
                name = self._pop_token()
                if (value := self._parse_value()) is not None:
                    node.fields[name] = value
        return node

    def _parse_numbers(self) -> np.ndarray:
        """Return a run of numbers, which comments and hexadecimal values split into tokens."""
        runs = []
        while self._tokens and NUMBER_START.match(token := self._tokens[-1]):
            self._tokens.pop()
            if re.match("[-+]?0[xX]", token):
                runs.append(np.array([int(token, 16)], float))
            else:
                runs.append(np.fromstring(token.replace(",", " "), sep=" "))
            self._add_expanded_size(128 + 8 * len(runs[-1]))
        return np.concatenate(runs)

    def _skip_declaration(self) -> bool:
        """Skip a ROUTE, PROTO or EXTERNPROTO statement, and return whether there was one."""
        if self._accept_token("ROUTE"):
            for _ in ("source", "TO", "target"):
                self._pop_token()
            return True
        if not (self._accept_token("PROTO") or self._accept_token("EXTERNPROTO")):
            return False
        self._pop_token()
        self._skip_block()  # the interface
        self._skip_block()  # the body, or the URLs
        return True

    def _skip_block(self) -> None:
        """Skip one token, or a balanced block if it is an opening bracket or brace."""
        depth = 0
        while True:
            token = self._pop_token()
            depth += (token in ("[", "{")) - (token in ("]", "}"))
            if depth <= 0:
                return

    def _pop_token(self) -> str:
        if not self._tokens:
            raise validation.ParseError(validation.INCOMPLETE_FILE_MESSAGE)
        self._add_expanded_size(TOKEN_COST_BYTES)
        return str(self._tokens.pop())

    def _add_expanded_size(self, size: int) -> None:
        self._expanded_size += size
        validation.check_limit(self._expanded_size, "size", MAX_FILE_BYTES)

    def _accept_token(self, token: str) -> bool:
        return self._tokens[-1:] == [token] and bool(self._tokens.pop())
