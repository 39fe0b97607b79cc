"""The report in a real browser, for a table whose every text looks like code."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.support.tables import customers, quick

MARKUP = "<script>document.title='ran'</script>\"''' {{ 7*7 }} $x^$ \\"
# The report runs no script, so a page around it takes the measurements.
PROBE = """<!doctype html><iframe src="report.html" style="width:%dpx;border:0"></iframe><script>
onload = () => {
  const page = frames[0].document;
  document.body.textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    images: [...page.images].map(image => image.naturalWidth),
    scripts: page.scripts.length,
    heading: page.querySelector("h1").textContent,
    script: page.querySelector("code").textContent,
  });
};
</script>"""
FLAGS = """
    --headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom
"""


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    frame = customers().replace({"left": f"{MARKUP}\x1b 離脱", "Pro": MARKUP})
    frame = frame.rename(columns={"churn": f"y {MARKUP}", "spend": MARKUP + "long" * 40})
    frame.to_csv(folder / "it's <b>.csv", index=False)
    return quick(folder / "it's <b>.csv", "last", out=folder), folder


def test_the_report_refers_to_nothing_outside_itself(reported):
    page = (reported[1] / "report.html").read_text(encoding="utf-8")
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}
    assert "<script" not in page
    assert "<b>" not in page


def test_odd_names_stay_text_in_the_python(reported):
    names = {}
    exec(reported[0].script, names)
    assert names["problem"].features[0] == MARKUP + "long" * 40


@pytest.mark.parametrize("width", [360, 1200])
def test_the_report_shows_in_a_browser(reported, tmp_path, width):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("Chromium is not on PATH")
    study, folder = reported
    (folder / "probe.html").write_text(PROBE % width)
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    page = (folder / "probe.html").as_uri()
    command = [browser, *FLAGS.split(), *as_root, f"--user-data-dir={tmp_path}", page]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=90).stdout.decode()
    seen = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.DOTALL)[1]))
    assert (seen["overflow"], seen["scripts"]) == (0, 0)
    assert len(seen["images"]) == 7
    assert all(seen["images"])
    assert seen["heading"] == f"Predicting y {MARKUP}"
    assert seen["script"] == study.script
