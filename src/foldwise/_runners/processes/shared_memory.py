"""Moves a value between processes, with its arrays mapped from one file rather than copied."""

import mmap
import os
import pickle
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cloudpickle

_INLINE_BYTES = 1 << 16
_ALIGNMENT = 64


@dataclass(frozen=True)
class MappedPickle:
    """A pickled value, in memory if it is small and otherwise in a file.

    Attributes
    ----------
    content : bytes or str
        The pickle itself, or the path of the file.
    spans : tuple of (int, int)
        The byte ranges in the file of the pickle stream and then of each out-of-band buffer.
    """

    content: bytes | str
    spans: tuple[tuple[int, int], ...] = ()

    def get(self) -> Any:
        """Return a new copy of the value, whose arrays take memory only where written to."""
        if isinstance(self.content, bytes):
            return pickle.loads(self.content)
        with open(self.content, "rb") as file:
            mapped = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
        stream, *buffers = (mapped[start:stop] for start, stop in self.spans)
        return pickle.loads(stream, buffers=buffers)

    def release(self) -> None:
        """Delete the file."""
        if isinstance(self.content, str):
            Path(self.content).unlink(missing_ok=True)


def pack(value: object, folder: str | None) -> MappedPickle:
    """Pickle `value`, into a new file in `folder` if it is large and the disk has room."""
    if folder is not None:
        with suppress(OSError):
            return _pack_into_file(value, folder)
    return MappedPickle(cloudpickle.dumps(value, protocol=5))


def _pack_into_file(value: object, folder: str) -> MappedPickle:
    buffers: list[memoryview] = []

    def keep_inline(buffer: pickle.PickleBuffer) -> bool:
        raw = buffer.raw()
        if raw.nbytes >= _INLINE_BYTES:
            buffers.append(raw)
        return raw.nbytes < _INLINE_BYTES

    stream = cloudpickle.dumps(value, protocol=5, buffer_callback=keep_inline)
    if not buffers and len(stream) < _INLINE_BYTES:
        return MappedPickle(stream)
    descriptor, name = tempfile.mkstemp(dir=folder)
    spans = []
    try:
        with os.fdopen(descriptor, "wb") as file:
            for part in (stream, *buffers):
                file.write(bytes(-file.tell() % _ALIGNMENT))
                spans.append((file.tell(), file.tell() + len(part)))
                file.write(part)
    except OSError:
        os.unlink(name)
        raise
    return MappedPickle(name, tuple(spans))
