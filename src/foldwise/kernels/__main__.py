"""Compile the kernels ahead of their first use: ``python -m foldwise.kernels``."""

import argparse
import os
import pkgutil

from foldwise import kernels
from foldwise.kernels._cache import cache_folder
from foldwise.kernels._loader import build


def main() -> None:
    """Compile the families named on the command line, or all of them."""
    families = [found.name[1:] for found in pkgutil.iter_modules(kernels.__path__) if found.ispkg]
    parser = argparse.ArgumentParser(prog="python -m foldwise.kernels", description=__doc__)
    parser.add_argument("family", nargs="?", choices=families, help="default: all")
    parser.add_argument("--background", action="store_true", help="yield the cores to other work")
    arguments = parser.parse_args()
    if arguments.background and hasattr(os, "nice"):
        os.nice(5)
    for family in [arguments.family] if arguments.family else families:
        build(family)
        print(f"{family}: {cache_folder(family)}")


if __name__ == "__main__":
    main()
