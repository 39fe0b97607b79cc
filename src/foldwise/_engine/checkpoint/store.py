"""The checkpoint file: an SQLite table of keys, values and checksums, which survives a crash."""

import os
import sqlite3
import struct
import threading
import time
import warnings
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

FORMAT_VERSION = 1
_APPLICATION_ID = int.from_bytes(b"fold")
_BUSY_SECONDS = 60.0
_KEYS_PER_QUERY = 500
_REMEDY = "It was left untouched. Pass another path as checkpoint, or delete the file."


class CheckpointError(ValueError):
    """The file given as ``checkpoint`` cannot be used.

    It is damaged, is not a foldwise checkpoint, has a newer format than this release reads, or
    cannot be opened. The message says which, and the file is left as it was. This is a subclass
    of `ValueError`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from sklearn.linear_model import Ridge
    >>> from foldwise import CheckpointError, cross_val_score
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "table.csv")
    ...     _ = path.write_text("a,b")
    ...     try:
    ...         cross_val_score(Ridge(), [[0], [1], [2], [3]], [0, 1, 2, 3], cv=2, checkpoint=path)
    ...     except CheckpointError as error:
    ...         print(error)  # doctest: +ELLIPSIS
    /...table.csv is not a foldwise checkpoint, or is damaged. It was left untouched...
    """


class Store:
    """An open checkpoint, from `open_store`. Any number of processes may share the file."""

    def __init__(self, path: Path) -> None:
        self.n_references = 0
        self._path = path
        self._lock = threading.Lock()
        self._unsaved: dict[bytes, bytes] = {}
        self._warned = False
        with self._as_checkpoint_error():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._check_header()
            self._db = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, check_same_thread=False)
            try:
                self._set_up()
            except BaseException:
                self._db.close()
                raise

    def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Return the values of those keys that are stored."""
        found = {}
        with self._lock, self._as_checkpoint_error():
            for start in range(0, len(keys), _KEYS_PER_QUERY):
                batch = keys[start : start + _KEYS_PER_QUERY]
                placeholders = ",".join("?" * len(batch))
                query = f"SELECT key, value, crc FROM entries WHERE key IN ({placeholders})"
                for key, value, crc in self._db.execute(query, batch):
                    if not isinstance(value, bytes) or zlib.crc32(key + value) != crc:
                        raise sqlite3.DatabaseError("an entry does not match its checksum")
                    found[key] = value
        return found

    def setdefault(self, key: bytes, value: bytes) -> bytes:
        """Store `value` unless some process has stored one under `key`. Return the stored one."""
        row = key, value, zlib.crc32(key + value)
        # A full disk is ignored here, since `put` warns of it.
        with self._lock, suppress(sqlite3.OperationalError), self._db:
            self._db.execute("INSERT OR IGNORE INTO entries VALUES (?, ?, ?)", row)
        return self.get([key]).get(key, value)

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        """Store entries. If the disk is full, warn once, and try again at the next call."""
        with self._lock:
            self._unsaved.update(entries)
            rows = ((key, value, zlib.crc32(key + value)) for key, value in self._unsaved.items())
            try:
                with self._db:
                    self._db.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", rows)
                self._unsaved.clear()
            except sqlite3.OperationalError as error:
                if not self._warned:
                    self._warned = True
                    warnings.warn(
                        f"The checkpoint {self._path} cannot be written ({error}). What it holds "
                        "is safe and the run goes on; new results are stored once there is room.",
                        RuntimeWarning,
                        stacklevel=2,
                    )

    def close(self) -> None:
        """Close the file."""
        if self._unsaved:
            self.put({})
        self._db.close()

    def _check_header(self) -> None:
        """Reject a foreign or newer file before SQLite opens it, and perhaps writes to it."""
        if not self._path.exists() or not self._path.stat().st_size:
            return
        with self._path.open("rb") as file:
            header = file.read(72).ljust(72)
        version, _, application = struct.unpack(">3I", header[60:])
        if not header.startswith(b"SQLite format 3\0") or application != _APPLICATION_ID:
            raise CheckpointError(
                f"{self._path} is not a foldwise checkpoint, or is damaged. {_REMEDY}"
            )
        self._check_version(version)

    def _check_version(self, version: int) -> None:
        if version > FORMAT_VERSION:
            raise CheckpointError(
                f"The checkpoint {self._path} has format version {version}, newer than this "
                f"release's {FORMAT_VERSION}. It was left untouched. Upgrade foldwise to read it."
            )

    def _set_up(self) -> None:
        """Create the table in a new file, and check the integrity of an existing one."""
        self._db.execute("PRAGMA trusted_schema = OFF")
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            self._check_version(version)
            if not version:
                self._db.execute(
                    "CREATE TABLE entries (key BLOB PRIMARY KEY, value BLOB, crc INTEGER)"
                )
                self._db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        status = self._db.execute("PRAGMA quick_check(1)").fetchone()[0]
        if status != "ok":
            raise sqlite3.DatabaseError(status)
        self._db.execute("SELECT key, value, crc FROM entries LIMIT 0")
        self._enable_wal()

    def _enable_wal(self) -> None:
        """Switch to the write-ahead log, in which a commit needs no wait for the disk."""
        deadline = time.monotonic() + _BUSY_SECONDS
        while True:
            try:
                self._db.execute("PRAGMA journal_mode = WAL")
                break
            except sqlite3.OperationalError as error:
                # This one statement does not wait for a lock by itself.
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)
        self._db.execute("PRAGMA synchronous = NORMAL")

    @contextmanager
    def _as_checkpoint_error(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.OperationalError) as error:
            raise CheckpointError(
                f"The checkpoint {self._path} cannot be opened ({error}). "
                "Pass the path of a file in a folder that you can write to and that has room."
            ) from error
        except sqlite3.DatabaseError as error:
            raise CheckpointError(
                f"The checkpoint {self._path} is damaged ({error}). {_REMEDY}"
            ) from error


_open_stores: dict[tuple[int, Path], Store] = {}
_open_stores_lock = threading.Lock()


@contextmanager
def open_store(path: str | os.PathLike[str]) -> Iterator[Store]:
    """Open or create a checkpoint, once per process.

    Runs in one process share a `Store`. A second one would open the file to read its header, and
    closing that descriptor would release the POSIX locks that SQLite holds.
    """
    key = os.getpid(), Path(path).expanduser().resolve()
    with _open_stores_lock:
        store = _open_stores[key] = _open_stores.get(key) or Store(key[1])
        store.n_references += 1
    try:
        yield store
    finally:
        with _open_stores_lock:
            store.n_references -= 1
            if not store.n_references:
                _open_stores.pop(key).close()
