"""The saved format, which docs/saved-format.md describes. Files and pickles hold the same document.

Each module here has one part of it: `write`, `read` and, if version 1 had that part, `from_version_1`.
"""

import hashlib
import json
import os
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar

from .files import replacing
from .values import Document, decode, encode
lazy from . import fit, groups, minimum, paths

__all__ = ["Model", "Stored", "load", "replacing", "restore"]

FORMAT = "fastgd"
VERSION = 2


class Stored:
    """A result that pickles as its document, which names nothing inside the package."""

    kind: ClassVar[str]

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, (VERSION, _document(self))


class Model(Stored):
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, for `fastgd.load`. A failure leaves any existing file as it was."""
        model = encode(_document(self))
        content = {"format": FORMAT, "version": VERSION, "sha256": _checksum(model), "model": model}
        text = json.dumps(content, allow_nan=False)
        with replacing(path) as draft:
            draft.write_text(text + "\n")


def _part(kind: str) -> ModuleType:
    match kind:
        case "fit":
            return fit
        case "groups":
            return groups
        case "minimum":
            return minimum
        case "path":
            return paths
    raise ValueError(f"it holds a model of the unknown kind {kind!r}")


def _document(result: Stored) -> Document:
    return {"kind": result.kind} | _part(result.kind).write(result)


def _checksum(model: object) -> str:
    return hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()


def restore(version: int, document: Document) -> Any:
    """A result from a document of this or any earlier version. Pickles call it as `fastgd.restore`."""
    if version > VERSION:
        raise ValueError(f"this model has format version {version}, newer than this fastgd's {VERSION}; upgrade fastgd")
    if version == 1:
        kind = "groups" if "keys" in document else "fit"
        document = {"kind": kind} | _part(kind).from_version_1(document)
    return _part(document["kind"]).read(document)


restore.__module__ = "fastgd"


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. It predicts exactly as it did, and no code in the file is run.

    Raises
    ------
    ValueError
        If the file is damaged, or comes from a newer fastgd.
    """
    content = Path(path).read_bytes()
    try:
        header = json.loads(content)
        if not isinstance(header, dict) or header.get("format") != FORMAT:
            raise ValueError("it does not say that it is one")
        if (version := header["version"]) <= VERSION:
            if version != 1 and header["sha256"] != _checksum(header["model"]):
                raise ValueError("its checksum does not match what it holds")
            return restore(version, json.loads(content, object_hook=decode)["model"])
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"{error} is missing or unknown" if isinstance(error, KeyError) else error
        raise ValueError(f"{path} is damaged, or is not a fastgd model: {cause}") from None
    raise ValueError(f"{path} has format version {version}, newer than this fastgd's {VERSION}; upgrade fastgd")
