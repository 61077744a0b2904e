"""Reports in a real browser. The page runs no script, so a frame around it does the asking."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from perfkit.inputs import load_records
from perfkit.render.formats import render
from perfkit.render.report import document_of

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not installed")]

RELEASED = Path(__file__).parents[1] / "released"
FRAME = """<iframe src="report.html"
style="width:{width}px;height:800px;border:0;color-scheme:{scheme}" onload="
const page = this.contentDocument, style = this.contentWindow.getComputedStyle(page.body);
page.querySelectorAll('details').forEach(details => details.open = true);
document.getElementById('seen').textContent = JSON.stringify({{
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  loaded: this.contentWindow.performance.getEntriesByType('resource').length,
  background: style.backgroundColor,
  charts: [...page.querySelectorAll('svg')].map(chart => chart.getBoundingClientRect().width),
  text: page.body.innerText,
}})"></iframe><pre id="seen"></pre>"""


@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1200, "light")])
@pytest.mark.parametrize("name", ["profile.json", "."])
def test_a_report_fits_the_screen_and_loads_nothing(tmp_path, name, width, scheme):
    records = load_records([RELEASED / "1" / name])
    (tmp_path / "report.html").write_text(render(document_of(records), "html"))
    (tmp_path / "frame.html").write_text(FRAME.format(width=width, scheme=scheme))
    flags = [
        *(
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--no-first-run",
            "--disable-background-networking",
        ),
        *("--disable-component-update", "--disable-sync", "--allow-file-access-from-files"),
        f"--user-data-dir={tmp_path / 'profile'}",
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
    ]
    command = [CHROMIUM, *flags, "--dump-dom", (tmp_path / "frame.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True).stdout
    seen = json.loads(html.unescape(re.search(r'<pre id="seen">(.*?)</pre>', dom, re.DOTALL)[1]))
    assert (seen["overflow"], seen["loaded"]) == (0, 0)
    assert (seen["background"] == "rgb(255, 255, 255)") == (scheme == "light")
    assert seen["charts"] and min(seen["charts"]) > 200
    assert "Median step" in seen["text"] and "BERT_tiny" in seen["text"]
