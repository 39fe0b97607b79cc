"""Small made-up tables whose truth is known."""

from pathlib import Path

import numpy as np
import pandas as pd

from foldwise.study._api import select
from foldwise.study._problem.build import build_problem
from foldwise.study._settings import Settings
from foldwise.tables.table import read_table


def customers(n=120, seed=0):
    random = np.random.default_rng(seed)
    spend, plan = random.normal(50, 15, n).round(2), random.choice(["Basic", "Plus", "Pro"], n)
    leaves = (spend - 50) / 15 + (plan == "Basic") + random.normal(0, 0.6, n) > 1
    return pd.DataFrame(
        {
            "customerID": [f"{row * 37:05}" for row in range(n)],
            "spend": np.where(random.random(n) < 0.05, np.nan, spend),
            "plan": plan,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 900, n), "D"),
            "noise": random.normal(size=n).round(3),
            "country": "NZ",
            "churn": np.where(leaves, "left", "stayed"),
        }
    )


def visits(name="patient", n_people=24, each=8):
    """The target is a trait of the person, which the features reveal only by naming them."""
    random = np.random.default_rng(0)
    person = np.repeat(np.arange(n_people), each)
    traits = random.normal(size=(n_people, 5))[person]
    noisy = traits + random.normal(0, 0.05, traits.shape)
    frame = pd.DataFrame(noisy, columns=[*"abcd", "y"])
    return frame.assign(**{name: person + 1, "age": random.integers(30, 45, n_people)[person]})


def readings(n=150):
    random = np.random.default_rng(0)
    x = random.normal(size=n)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n) // 3, "D")
    return pd.DataFrame({"day": days, "x": x, "y": 2 * x + random.normal(size=n)})


def problem_of(frame, target, **settings):
    return build_problem(read_table(frame), Settings(target, **settings))


def quick(table, target, **options):
    return select(table, target, **{"models": "linear", "n_jobs": 1, "progress": False, **options})


def case(name):
    """Return the path of a small table on which a wrong default once gave a false score."""
    return Path(__file__).parents[1] / "fixtures" / "cases" / name
