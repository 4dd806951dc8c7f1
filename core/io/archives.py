"""Unpack ZIP archives within the size limits, and only into a temporary directory."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile, ZipInfo

from core.io.validation import ParseError, check_limit
from core.storage.limits import MAX_ARCHIVE_MEMBER_COUNT, MAX_FILE_BYTES

ENCRYPTED_FLAG = 0x1
UTF8_NAME_FLAG = 0x800


def check_archive(archive: ZipFile, max_bytes: int) -> None:
    """Raise ParseError unless `archive` can be unpacked, to at most `max_bytes`."""
    members = archive.infolist()
    check_limit(len(members), "files in an archive", MAX_ARCHIVE_MEMBER_COUNT)
    # ZipFile returns no more than a member's declared size.
    check_limit(sum(member.file_size for member in members), "size", max_bytes)
    if any(member.flag_bits & ENCRYPTED_FLAG for member in members):
        raise ParseError("it is protected by a password; unpack it first")
    # ZipFile does not bound the memory of the other methods' decompressors.
    if any(member.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for member in members):
        raise ParseError("its compression method is not Deflate; unpack it first")


@contextmanager
def unpack_archive(path: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Yield a temporary directory and the files unpacked into it, in the archive's order.

    Hidden files are omitted. A symbolic link becomes a regular file that holds the link's text.
    """
    with TemporaryDirectory(prefix="facestudio-") as directory_name:
        directory = Path(directory_name).resolve()
        files = []
        with ZipFile(path) as archive:
            check_archive(archive, MAX_FILE_BYTES)
            for member in archive.infolist():
                name = _decode_member_name(member)
                parts = _split_member_name(name)
                if name.endswith(("/", "\\")) or is_hidden_member(name):
                    continue
                file = directory.joinpath(*parts)
                file.parent.mkdir(parents=True, exist_ok=True)
                with archive.open(member) as source, file.open("wb") as target:
                    shutil.copyfileobj(source, target)
                files.append(file)
        yield directory, files


def is_hidden_member(name: str) -> bool:
    """Return True for a dot file, and for the metadata that macOS adds to an archive."""
    return any(part.startswith(".") or part == "__MACOSX" for part in PureWindowsPath(name).parts)


def _decode_member_name(member: ZipInfo) -> str:
    if not member.flag_bits & UTF8_NAME_FLAG:
        with suppress(UnicodeError):  # macOS writes UTF-8 without setting the flag
            return member.filename.encode("cp437").decode()
    return member.filename


def _split_member_name(name: str) -> tuple[str, ...]:
    """Return the components of `name`, or raise ParseError if it could leave the directory."""
    member_path = PureWindowsPath(name)  # accepts both path separators
    has_drive = any(PureWindowsPath(part).drive for part in member_path.parts)
    if member_path.anchor or has_drive or ".." in member_path.parts:
        raise ParseError(f"its member {name[:80]!r} has a path outside the archive")
    return member_path.parts
