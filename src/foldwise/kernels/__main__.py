"""Compile the kernels ahead of their first use: ``python -m foldwise.kernels``."""

import argparse
import os
from concurrent.futures import ThreadPoolExecutor

from foldwise.kernels._cache import cache_folder, code_file, is_writable, read_code
from foldwise.kernels._loader import machine_code_of

# The slowest to compile first, so that the cores finish together.
PACKAGES = ("trees", "linear", "svm", "xgboost", "neighbors")


def main() -> None:
    """Compile the kernel package named on the command line, or all of them side by side."""
    parser = argparse.ArgumentParser(prog="python -m foldwise.kernels", description=__doc__)
    parser.add_argument("package", nargs="?", choices=PACKAGES, help="default: all")
    named = parser.parse_args().package
    packages = [named] if named else PACKAGES
    for package in packages:
        if not is_writable(package) and read_code(code_file(package)) is None:
            parser.error(f"{cache_folder(package)} cannot be written. Set FOLDWISE_CACHE_DIR.")
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        for package, _ in zip(packages, threads.map(machine_code_of, packages), strict=True):
            print(f"{package}: {cache_folder(package)}")


if __name__ == "__main__":
    main()
