"""Tokenize and parse numeric text with Arrow, which is several times faster than numpy."""

import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow
from pyarrow import compute

from core.io.validation import DECIMAL_COMMAS_MESSAGE, ParseError
from core.mesh.mesh import Array

type StringArray = Any
"""An Arrow array of strings."""
CHUNK_BYTES = 1 << 19
WHITESPACE = re.compile(rb"\s")
INTEGER_PATTERN = r"^-?\d{1,18}$"
FLOAT_PATTERN = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan(\(\w*\))?|inf(inity)?)$"


class InvalidTokenError(ParseError):
    """The token at `token_index` of the array passed to `parse_tokens` is not a number."""

    def __init__(self, token_index: int, token: str) -> None:
        super().__init__(f"it has a number that is garbled: {token[:20]!r}")
        self.token_index = token_index


def slice_strings(content: bytes | memoryview, offsets: Array) -> StringArray:
    """Return the zero-copy slices of `content` between consecutive byte `offsets`."""
    offset_buffer = pyarrow.py_buffer(offsets.astype(np.int32))
    data_buffer = pyarrow.py_buffer(content)
    return pyarrow.StringArray.from_buffers(len(offsets) - 1, offset_buffer, data_buffer)


def split_tokens(strings: StringArray, separator: str = "") -> tuple[StringArray, Array]:
    """Return the flat tokens of `strings` and the token count of each string.

    The default `separator` is any run of whitespace. An empty string has one empty token.
    """
    if separator:
        token_lists = compute.split_pattern(strings, separator)
    else:
        token_lists = compute.ascii_split_whitespace(compute.ascii_trim_whitespace(strings))
    return token_lists.values, np.diff(token_lists.offsets.to_numpy())


def contains_any_byte(tokens: StringArray, characters: bytes) -> bool:
    """Return whether the buffer behind `tokens`, which may be larger, has any of `characters`."""
    data = tokens.buffers()[2].to_pybytes()
    return any(character in data for character in characters)


def parse_tokens(tokens: StringArray, dtype: str = "float64") -> Array:
    """Return `tokens` as "float64" or "int64". Raises InvalidTokenError at the first non-number."""
    if dtype != "int64" or not contains_any_byte(tokens, b"xX"):  # Arrow would read 0x10 as 16
        with suppress(pyarrow.ArrowInvalid):
            return tokens.cast(dtype).to_numpy()
    if compute.any(compute.match_substring_regex(tokens, r"\d,\d")).as_py():
        raise ParseError(DECIMAL_COMMAS_MESSAGE)
    # Older Windows programs write 1.#QNAN, and Arrow rejects a plus sign before an integer.
    tokens = compute.replace_substring_regex(tokens, r"(?i)^-?1\.#[a-z]+0*$", "nan")
    tokens = compute.replace_substring_regex(tokens, r"^\+(\d)", r"\1")
    pattern = INTEGER_PATTERN if dtype == "int64" else FLOAT_PATTERN
    is_valid = compute.match_substring_regex(tokens, pattern)
    if (token_index := compute.index(is_valid, False).as_py()) >= 0:
        token = tokens[token_index].as_buffer().to_pybytes().decode("utf-8", "replace")
        raise InvalidTokenError(token_index, token)
    return tokens.cast(dtype).to_numpy()


def parse_chunks(
    parse_chunk: Callable[[Any], tuple[Array, ...]], chunks: Sequence[Any]
) -> list[Array]:
    """Apply `parse_chunk` to `chunks` in parallel, and concatenate each of its outputs.

    Small chunks fit in the CPU cache, and Arrow releases the GIL, so threads use every core.
    """
    pool = ThreadPoolExecutor(pyarrow.cpu_count())
    try:
        results = pool.map(parse_chunk, chunks) if len(chunks) > 1 else map(parse_chunk, chunks)
        return [np.concatenate(column) for column in zip(*results, strict=True)]
    finally:
        pool.shutdown(cancel_futures=True)


def parse_floats(content: bytes | memoryview) -> Array:
    """Return the whitespace-separated numbers of `content` as a flat float64 array."""
    offsets = [0]
    while separator := WHITESPACE.search(content, offsets[-1] + CHUNK_BYTES):
        offsets.append(separator.start())
    chunks = slice_strings(content, np.array([*offsets, len(content)]))

    def parse_chunk(index: int) -> tuple[Array]:
        tokens, _ = split_tokens(chunks[index : index + 1])
        is_blank = not tokens[0].as_buffer().size
        return (parse_tokens(tokens[:0] if is_blank else tokens),)

    return parse_chunks(parse_chunk, range(len(chunks)))[0]
