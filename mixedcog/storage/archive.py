"""A zip file of one JSON document and its arrays. Knows no model, and uses no pickle.

``fit.json`` holds the format's name and version, and a tree in which each array is
replaced by the name of a ``.npy`` member.
"""

import io
import json
import os
import secrets
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from mixedcog._version import __version__

FORMAT = "mixedcog fit"
VERSION = 2
_DOCUMENT = "fit.json"

File = str | os.PathLike[str] | IO[bytes]


def damaged(file: File, cause: str) -> ValueError:
    """The error for a file that cannot be read."""
    return ValueError(
        f"{_name(file)} is damaged, or is not a fit saved by mixedcog: {cause}. Copy it again "
        "from its source, or refit the model and save it."
    )


def _name(file: File) -> str:
    return repr(os.fspath(file)) if isinstance(file, str | os.PathLike) else "The file"


@contextmanager
def _replacing(path: Path) -> Iterator[IO[bytes]]:
    """A stream whose content takes the place of ``path`` only once it is complete."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {str(path)!r}: its folder does not exist.")
    if path.exists() and not path.is_file():
        raise OSError(f"Cannot save to {str(path)!r}, which is not a file. Give a file's name.")
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(f"Cannot save to {str(path)!r}, which is read-only.")
    draft = path.with_name(f".mixedcog-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write(file: File, tree: dict[str, Any]) -> None:
    """Write a tree of JSON's types and numeric arrays."""
    if isinstance(file, str | os.PathLike):
        with _replacing(Path(file).expanduser().resolve()) as stream:
            return write(stream, tree)
    if not hasattr(file, "write") or isinstance(file, io.TextIOBase):
        raise TypeError(f'Save to a path, or a file opened with "wb"; got {type(file).__name__}.')
    arrays: dict[str, Any] = {}

    def set_aside(array: Any) -> dict[str, str]:
        arrays[name := f"arrays/{len(arrays)}.npy"] = array
        return {"$": "array", "value": name}

    document = {"format": FORMAT, "version": VERSION, "written_by": __version__, "content": tree}
    text = json.dumps(document, default=set_aside, allow_nan=False)
    with zipfile.ZipFile(file, "w") as archive:
        # A ZipInfo has a fixed date, so that one fit always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(name), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def read(file: File) -> tuple[int, dict[str, Any]]:
    """The format's version, and the tree that ``write`` was given."""
    if isinstance(file, str | os.PathLike):
        with Path(file).expanduser().open("rb") as stream:
            return _read(stream, file)
    if not hasattr(file, "read") or isinstance(file, io.TextIOBase):
        raise TypeError(f'Load from a path, or a file opened with "rb"; got {type(file).__name__}.')
    return _read(file if file.seekable() else io.BytesIO(file.read()), file)


def _read(stream: IO[bytes], file: File) -> tuple[int, dict[str, Any]]:
    if stream.read(1) == b"\x80":
        raise ValueError(
            f"{_name(file)} looks like a pickle, not a file written by save(). If you made it "
            "with pickle.dump, open it with pickle.load."
        )

    def fetch(node: dict[str, Any]) -> Any:
        if node.get("$") != "array":
            return node
        # Reading a whole member checks its checksum before anything is made of it.
        return np.load(io.BytesIO(archive.read(node["value"])), allow_pickle=False)

    unreadable = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
    try:
        with zipfile.ZipFile(stream) as archive:
            document = json.loads(archive.read(_DOCUMENT), object_hook=fetch)
        kind, version = document["format"], document["version"]
    except (*unreadable, KeyError, TypeError) as error:
        raise damaged(file, "it is cut short, altered or of another kind") from error
    if kind != FORMAT or not isinstance(version, int) or version < 1:
        raise damaged(file, "it is of another kind")
    if version > VERSION:
        raise ValueError(
            f"{_name(file)} has format version {version}, from a newer mixedcog "
            f"({document.get('written_by')}). This one, {__version__}, reads up to version "
            f"{VERSION}. Upgrade mixedcog."
        )
    if not isinstance(content := document.get("content"), dict):
        raise damaged(file, "it holds no fit")
    return version, content
