"""The entry point: runs a command, and turns whatever stops it into one line and an exit code."""

import io
import os
import sys
import time
from collections.abc import Sequence

from foldwise._cli.parser import build_parser
from foldwise._cli.script import run_script
from foldwise._utils.text import printable
from foldwise.tables._errors import InputError, naming_flags


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line. Return 0, 2 for a mistake in the input, or 1 for a fault of ours."""
    started = time.monotonic()
    argv = list(sys.argv[1:] if argv is None else argv)
    if argv[:1] == ["run"] and argv[1:] and os.path.isfile(argv[1]):
        run_script(argv[1], argv[2:])
        return 0
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        arguments = build_parser().parse_args(argv)
        if arguments.command == "run":
            raise InputError(f"There is no file {arguments.script}. Give the path of a script.")
        arguments.started = started
        from foldwise._cli import commands

        with naming_flags():
            getattr(commands, arguments.command)(arguments)
        sys.stdout.flush()
    except BrokenPipeError:  # As after `| head`. Python flushes once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InputError, OSError) as error:
        return _fail(str(error), 2)
    except KeyboardInterrupt:
        return _fail("Stopped. The same command goes on from what was finished.", 130)
    except Exception as error:
        if os.environ.get("FOLDWISE_DEBUG"):
            raise
        return _fail(f"{type(error).__name__}: {error} (FOLDWISE_DEBUG=1 shows where)", 1)
    return 0


def _fail(message: str, code: int) -> int:
    print(f"foldwise: {printable(' '.join(message.splitlines()))}", file=sys.stderr)
    return code
