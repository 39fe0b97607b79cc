"""Chooses the columns that a model reads, and what each of them is to it."""

from dataclasses import dataclass

import pandas as pd

from foldwise._utils.text import listed
from foldwise._utils.typing import Array
from foldwise.study._problem.association import as_outcome, sample_for_checks
from foldwise.study._problem.detect_codes import is_numeric_code
from foldwise.study._problem.features import Input, plan_inputs
from foldwise.study._problem.leaks import find_leaks
from foldwise.study._problem.strategy import SplitStrategy
from foldwise.study._settings import Finding, Settings
from foldwise.tables._errors import InputError, command, option
from foldwise.tables.table import Table


@dataclass
class InputChooser:
    """Decides on each column of `table`, from the rows in `frame`, and adds to `findings`."""

    table: Table
    frame: pd.DataFrame
    settings: Settings
    strategy: SplitStrategy
    findings: list[Finding]

    def choose(self, y: Array, labels: list[str]) -> tuple[list[Input], dict[str, str]]:
        """Return the inputs, and why each other column is left out."""
        others = [name for name in self.table.columns if name != self.settings.target]
        dropped = {name: why for name in others if (why := self._why_unused(name))}
        rows = sample_for_checks(y, labels)
        sample = self.frame.iloc[rows]
        dropped |= self._drop_leaks(sample, [n for n in others if n not in dropped], bool(labels))
        kinds = {name: self._kind(name) for name in others if name not in dropped}
        kinds |= self._find_codes(sample, kinds, as_outcome(y[rows], labels))
        inputs = plan_inputs(self.frame, kinds, forward=self.strategy.kind == "time")
        used = {item.column for item in inputs}
        dropped |= {name: "a date with no part that recurs" for name in kinds if name not in used}
        if not inputs:
            causes = "; ".join(f"{name!r}: {why}" for name, why in list(dropped.items())[:8])
            raise InputError(
                f"No column is left to predict from ({causes or 'the table has only the target'}). "
                f"Check the file with {command('inspect', 'read_table')}, or name a column with "
                f"{option('keep')}."
            )
        return inputs, dropped

    def _why_unused(self, name: str) -> str | None:
        settings, strategy, column = self.settings, self.strategy, self.table.columns[name]
        # A plain time such as a year does not extrapolate; keep it only as the sole feature.
        is_bare_time = strategy.kind == "time" and column.storage != "date"
        reasons = {
            "as asked": name in settings.drop,
            "the weight": name == settings.weight,
            "the group": name == settings.group
            or (strategy.kind, name) == ("group", *strategy.columns),
            "the time": is_bare_time and name in strategy.columns[:1] and self.frame.shape[1] > 2,
            column.kind: column.kind in ("identifier", "constant"),
        }
        reason = next((reason for reason, holds in reasons.items() if holds), None)
        return None if name in settings.keep else reason

    def _kind(self, name: str) -> str:
        column = self.table.columns[name]
        if column.kind in ("text", "category") or column.storage == "label":
            return "text" if column.kind == "text" else "category"
        return column.storage

    def _drop_leaks(
        self, sample: pd.DataFrame, names: list[str], is_classification: bool
    ) -> dict[str, str]:
        suspects = sample[[name for name in names if name not in self.strategy.columns]]
        in_time = self.strategy.kind == "time"
        leaks = find_leaks(suspects, sample[self.settings.target], is_classification, in_time)
        # With nothing else in the table, that relation is what the user wants a model of.
        kept = set(self.settings.keep) if len(leaks) < len(names) else set(leaks)
        for reason, is_kept in dict.fromkeys((why, n in kept) for n, why in leaks.items()):
            columns = tuple(n for n in leaks if (leaks[n], n in kept) == (reason, is_kept))
            message = (
                f"The score rests on {listed(columns)}, which gives the target away: {reason}."
                if is_kept
                else f"Left out {listed(columns)} as a leak: {reason}. If it is known at the time "
                f"of prediction, restore it with {option('keep')}."
            )
            self.findings.append(Finding("leak", message, columns, serious=is_kept))
        return {name: "a leak" for name in leaks if name not in kept}

    def _find_codes(
        self, sample: pd.DataFrame, kinds: dict[str, str], outcome: Array
    ) -> dict[str, str]:
        free = (n for n in kinds if kinds[n] == "number" and n not in self.table.given_kinds)
        codes = [name for name in free if is_numeric_code(sample[name], outcome)]
        if codes:
            message = (
                f"Took the numbers in {listed(codes)} as categories: the target depends on them, "
                f"but not on their order. {option('kind', f'{codes[0]}=number')} overrides."
            )
            self.findings.append(Finding("numeric-code", message, tuple(codes)))
        return dict.fromkeys(codes, "category")
