"""Compile the kernels ahead of their first use: ``python -m foldwise.kernels``."""

import argparse
import os
import pkgutil

from foldwise import kernels
from foldwise.kernels._cache import cache_folder
from foldwise.kernels._loader import build


def main() -> None:
    """Compile the kernel package named on the command line, or all of them."""
    packages = [found.name[1:] for found in pkgutil.iter_modules(kernels.__path__) if found.ispkg]
    parser = argparse.ArgumentParser(prog="python -m foldwise.kernels", description=__doc__)
    parser.add_argument("package", nargs="?", choices=packages, help="default: all")
    parser.add_argument("--background", action="store_true", help="run at a low priority")
    arguments = parser.parse_args()
    if arguments.background and hasattr(os, "nice"):
        os.nice(5)
    for package in [arguments.package] if arguments.package else packages:
        build(package)
        print(f"{package}: {cache_folder(package)}")


if __name__ == "__main__":
    main()
