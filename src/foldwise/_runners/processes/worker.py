"""The program that a worker process runs, with its end of a socket as the argument."""

import importlib
import math
import os
import pickle
import shutil
import signal
import sys
import threading
import time
import traceback
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import joblib

from foldwise._runners.processes.shared_memory import MappedPickle, pack
from foldwise._runners.protocol import SharedValue
from foldwise._utils.diagnostics import picklable_error
from foldwise._utils.process_state import OBSERVER_THREAD
from foldwise._utils.provenance import is_pinned
from foldwise._utils.threads import NestedThreadPool

IDLE_SECONDS = 300.0


class Worker:
    """Serves the parent's messages, and is the `TaskChannel` of the tasks that it runs.

    A message is the name of a method and its arguments: `open`, then `set_input` and `run` any
    number of times, then `close`. The replies are lists of ``(kind, content)``, where the kind
    is "ready", "joined", "begin", "event", "done" or "error".
    """

    def __init__(self, connection: Connection) -> None:
        self.thread_pool = NestedThreadPool()
        self.alone, self.isolates = True, False
        self.folder: str | None = None
        self._connection = connection
        self._in_run = self._share_outputs = False
        self._outbox: list[tuple[str, object]] = []
        self._pickles: dict[str, MappedPickle] = {}
        self._values: dict[str, Any] = {}
        self._first_run_time: float | None = None
        self._source_times: dict[str, float] = {}

    def serve(self) -> None:
        """Handle messages until the parent exits, or sends none for `IDLE_SECONDS` after a run."""
        self._send("ready")
        while self._connection.poll(None if self._in_run else IDLE_SECONDS):
            name, *arguments = pickle.loads(self._connection.recv_bytes())
            getattr(self, name)(*arguments)

    def open(
        self,
        folder: str | None,
        share_outputs: bool,
        directory: str,
        path: list[str],
        environment: dict[str, str],
    ) -> None:
        """Join a run in the parent's environment, or exit if imported code has been edited."""
        if self._has_stale_code():
            sys.exit()  # A new worker takes over.
        self._first_run_time = self._first_run_time or time.time()
        self.folder, self._in_run, self._share_outputs = folder, True, share_outputs
        os.chdir(directory)
        sys.path[:] = path
        importlib.invalidate_caches()
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
        self._send("joined")

    def set_input(self, name: str, pickled: MappedPickle) -> None:
        """Replace "data" or "work". It is unpickled in `run`, which can report an error."""
        self._pickles[name] = pickled

    def run(self, pickled_task: bytes) -> None:
        """Run one task."""
        try:
            while self._pickles:
                name, pickled = self._pickles.popitem()
                self._values[name] = pickled.get()
            self._values["work"](self._values["data"], pickle.loads(pickled_task), self)
            self._send("done")
        except Exception as error:
            self._outbox.clear()
            self._send("error", (picklable_error(error), traceback.format_exc()))

    def close(self) -> None:
        """Leave a run, and record when each of the user's imported files last changed."""
        self.folder, self._in_run = None, False
        self._values.clear()
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and file not in self._source_times and not is_pinned(name):
                self._source_times[file] = _change_time(file)

    def _has_stale_code(self) -> bool:
        """Tell whether a loaded file has changed since it may have been imported.

        A time that differs from the recorded one shows an edit even if the file server's clock
        is behind. A time after the first run began shows an edit made before it was recorded.
        """
        since = self._first_run_time or math.inf
        return any(
            _change_time(file) != recorded or recorded >= since
            for file, recorded in self._source_times.items()
        )

    def begin_fit(self, running_fit: object, elapsed: float) -> None:
        """Announce a fit, along with the results so far, which a crash would otherwise lose."""
        self._send("begin", (running_fit, elapsed))

    def emit(self, event: object) -> None:
        """Queue an event for the next message."""
        self._outbox.append(("event", event))

    def share(self, value: object) -> SharedValue | None:
        """Put `value` where the other workers can map it."""
        try:
            return pack(value, self.folder) if self._share_outputs else None
        except Exception:
            return None

    def _send(self, kind: str, content: object = None) -> None:
        messages, self._outbox = [*self._outbox, (kind, content)], []
        self._connection.send_bytes(cloudpickle.dumps(messages))


def _change_time(file: str) -> float:
    """Return when a file last changed, even if it was put in place with an earlier date."""
    try:
        return os.stat(file).st_ctime
    except OSError:
        return 0.0


def _clean_up_and_exit(worker: Worker) -> None:
    """Delete the run's files, which a killed parent cannot, and kill this process group."""
    if worker.folder:
        shutil.rmtree(worker.folder, ignore_errors=True)
    os.killpg(0, signal.SIGKILL)


def _exit_with_parent(worker: Worker, parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    _clean_up_and_exit(worker)


def main() -> None:
    """Serve the process that started this one."""
    # A file that a fit opens must not take the place of a closed standard stream.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    worker = Worker(Connection(int(sys.argv[1])))
    watch = partial(_exit_with_parent, worker, os.getppid())
    threading.Thread(target=watch, name=OBSERVER_THREAD, daemon=True).start()
    # Every task needs it, and the parent may run tasks itself until this process is ready.
    import sklearn.model_selection  # noqa: F401

    try:
        # An estimator's own n_jobs gets threads, as in scikit-learn's workers.
        with joblib.parallel_config(joblib.parallel.ThreadingBackend(nesting_level=1)):
            worker.serve()
    except EOFError, ConnectionError:
        _clean_up_and_exit(worker)


if __name__ == "__main__":
    main()
