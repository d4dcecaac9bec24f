"""Pipes, compressed files and other encodings, as plain files that can be read more than once."""

import contextlib
import json
import os
import re
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO
lazy import bz2
lazy import gzip
lazy import lzma
lazy import zipfile
lazy import zlib
lazy from compression import zstd

# Tables pack to between a half and a fiftieth. Past the free allowance, far more than that is a mistake or a bomb.
MOST_EXPANSION = 200
FREE_BYTES = 100_000_000
_STEP_BYTES = 1 << 20
_PACKED = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bzip2>BZh\d1AY&SY)|(?P<xz>\xfd7zXZ\0)|(?P<zstd>\x28\xb5\x2f\xfd)|(?P<zip>PK\x03\x04)"
)
_ZIPPED_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "META-INF/manifest.xml"}


def first_bytes(path: Path, count: int = 16) -> bytes:
    with open(path, "rb") as file:
        return file.read(count)


def spool(given: str, scratch: Path) -> Path:
    """The file itself; or a copy of standard input or a pipe, which can be read only once."""
    if given != "-" and os.path.isfile(given):
        return Path(given)
    source = contextlib.nullcontext(sys.stdin.buffer) if given == "-" else open(given, "rb")  # noqa: SIM115
    with source as pipe, open(scratch / "spooled", "wb") as copy:
        shutil.copyfileobj(pipe, copy)
    return scratch / "spooled"


def is_workbook(path: Path) -> bool:
    start = first_bytes(path)
    if start.startswith(b"PK") and zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return not _ZIPPED_WORKBOOK_PARTS.isdisjoint(archive.namelist())
    return start.startswith(b"\xd0\xcf\x11\xe0")


def check_expansion(name: str, packed_bytes: int, unpacked_bytes: int) -> None:
    if unpacked_bytes > max(FREE_BYTES, MOST_EXPANSION * packed_bytes):
        raise ValueError(
            f"{name} unpacks to over {FREE_BYTES / 1e6:,.0f} MB and over {MOST_EXPANSION} times its size, "
            "which is the limit; if you trust it, make it a plain CSV file first"
        )


def decompress(path: Path, name: str, scratch: Path) -> Path:
    """What a compressed file holds. Any other file is returned as it is."""
    packing = _PACKED.match(first_bytes(path))
    try:
        if packing is None or is_workbook(path):
            return path
        with (
            open(path, "rb") as packed,
            _open_packed(packed, packing.lastgroup, name) as content,
            open(scratch / "unpacked", "wb") as copy,
        ):
            while part := content.read(_STEP_BYTES):
                copy.write(part)
                check_expansion(name, packed.tell(), copy.tell())
    except (
        EOFError,
        OSError,
        RuntimeError,  # a zip file with a password, or packed by an unknown method
        lzma.LZMAError,
        zipfile.BadZipFile,
        zlib.error,
        zstd.ZstdError,
    ) as error:
        raise ValueError(f"cannot unpack {name}: {error}") from None
    return scratch / "unpacked"


@contextlib.contextmanager
def _open_packed(packed: IO[bytes], packing: str | None, name: str) -> Iterator[IO[bytes]]:
    if packing != "zip":
        module = {"gzip": gzip, "bzip2": bz2, "xz": lzma, "zstd": zstd}[str(packing)]
        with module.open(packed) as content:
            yield content
        return
    with zipfile.ZipFile(packed) as archive:
        # macOS adds hidden files to each archive that it makes.
        members = [entry for entry in archive.namelist() if not re.search(r"/$|(^|/)\.[^./]", entry)]
        if len(members) != 1:
            raise ValueError(f"{name} holds {len(members)} files {members[:5]}; unpack the one with the table")
        with archive.open(members[0]) as content:
            yield content


def as_utf8(path: Path, encoding: str | None, scratch: Path) -> Path:
    """The text in UTF-8, with a line feed at the end of each line."""
    start = first_bytes(path, 1 << 16)
    encoding = encoding or json.detect_encoding(start)  # goes by the byte-order mark
    if encoding.startswith("utf-8") and (b"\n" in start or b"\r" not in start):
        return path
    try:
        with open(path, encoding=encoding) as text, open(scratch / "decoded", "w", encoding="utf-8") as copy:
            shutil.copyfileobj(text, copy)
    except LookupError:
        raise ValueError(f"--encoding {encoding} is unknown; try cp1252") from None
    return scratch / "decoded"
