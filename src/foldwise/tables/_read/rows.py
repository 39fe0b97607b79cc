"""A file's rows of cells, with no meaning given to them yet."""

from dataclasses import dataclass, field

from foldwise.tables._options import check_shape


@dataclass
class RawRows:
    """The rows that hold anything, each with its line in the file."""

    rows: list[list[str]] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    width: int = 0

    def add(self, row: list[str], line: int) -> None:
        """Keep a row unless it is empty, and refuse the table once it is too large."""
        if "".join(row).strip():
            self.rows.append(row)
            self.lines.append(line)
            self.width = max(self.width, len(row))
            check_shape(len(self.rows), self.width)
