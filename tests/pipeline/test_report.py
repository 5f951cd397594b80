"""report.html, in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess

import pandas as pd
import pytest
from support import Tiny, write

from trialwise import InputError

HOSTILE = "<img src=x onerror=alert(1)>$x^$"


def open_in_chromium(report):
    """The page's DOM once its scripts have run. Fails on any console message or request."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not on the PATH")
    log = report.parent.with_name("network.json")
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync"]
    command = [
        program,
        "--headless",
        "--no-first-run",
        *(f"--disable-{name}" for name in quiet),
        f"--user-data-dir={report.parent.with_name('browser')}",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        f"--log-net-log={log}",
    ]
    if os.geteuid() == 0:
        command.append("--no-sandbox")
    done = subprocess.run(
        [
            *command,
            "--enable-logging=stderr",
            "--virtual-time-budget=5000",
            "--dump-dom",
            report.as_uri(),
        ],
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert [line for line in done.stderr.splitlines() if "CONSOLE" in line] == []
    requests = [
        event["params"]
        for event in json.loads(log.read_text())["events"]
        if "initiator" in event.get("params", {})
    ]
    browsers_own = "not an origin"
    assert [request["url"] for request in requests if request["initiator"] != browsers_own] == []
    return done.stdout


def sections(page):
    return re.findall('<h2 id="(\\w+)"', page)


def test_the_whole_report(tmp_path):
    tiny = Tiny(tmp_path, n_people=6)
    write(
        pd.DataFrame({"participant_id": tiny.names, "group": [HOSTILE, "=1+1"] * 3}),
        tiny.root / "participants.tsv",
    )
    tiny.replace("n_permutations = 0", 'by = "group"\nn_permutations = 100')
    tiny.set("[learning]", 'model = "rescorla_wagner"\ncompare = "dual_rate"')
    tiny.set("[ppi.p]", 'seed = "a"\nevent = "outcome"\nby = "won"')
    report = tiny.run("all") / "report.html"
    page = report.read_text("utf-8")
    assert sections(page) == [
        "Findings",
        "Sample",
        "Behaviour",
        "Regions",
        "Connectivity",
        "Maps",
        "Robustness",
        "Quality",
        "Methods",
    ]
    assert "outcome_x_pe in a (main) is positive: 0.8" in page
    assert "ARMA(1,1)" in page
    assert "from 100 sign flips" in page
    assert HOSTILE not in page
    assert html.escape(HOSTILE) in page
    assert all(re.fullmatch(r"[\w.-]+", path.name) for path in tiny.out.rglob("*"))
    assert (tiny.out / "figures/main_outcomeXpe_group.svg").exists()
    assert re.search(r'id="readout">t ≈ [\d.]+ at \(', open_in_chromium(report))


@pytest.mark.parametrize(
    ("level", "labels", "expected"),
    [
        ("behavior", [], []),
        ("all", [], ["Regions", "Robustness", "Quality"]),
        ("all", ["01"], ["Regions", "Quality"]),
    ],
    ids=["behaviour alone", "regions alone", "one participant"],
)
def test_smaller_reports(tiny, level, labels, expected):
    tiny.set("[first_level]", "maps = false")
    report = tiny.run(level, participant_label=labels) / "report.html"
    assert sections(open_in_chromium(report)) == [
        "Findings",
        "Sample",
        "Behaviour",
        *expected,
        "Methods",
    ]


@pytest.mark.parametrize(
    "content", ["<script>missing()</script>", '<img src="http://localhost:9/x.png">']
)
def test_the_browser_check_can_fail(tmp_path, content):
    (tmp_path / "out").mkdir()
    (page := tmp_path / "out/page.html").write_text(content)
    with pytest.raises(AssertionError):
        open_in_chromium(page)


@pytest.mark.parametrize(
    "changes",
    [
        {'modulators = { outcome = ["pe"] }': ""},
        {"[-3, -3, 0]": "[90, 0, 0]", "[5, 5, 0]": "[90, 9, 0]"},
        {"\na = {": "\n# a = {", "\nb = {": "\n# b = {"},
        {
            '[trials]\nchoice = "key"\nreward = "won"': "",
            "[group]": '[group]\ncovariates = "age"\nby = "sex"',
        },
        {
            "[glm.main]": '[learning]\nmodel = "dual_rate"\nfit_by = "run"\n[glm.main]',
            '["pe"]': '["alpha", "delta"]',
        },
    ],
    ids=[
        "no modulator",
        "regions outside the data",
        "no regions",
        "no choices, and a lone group",
        "fit by run",
    ],
)
def test_unusual_studies_still_get_a_report(tmp_path, changes):
    tiny = Tiny(tmp_path, n_people=4)
    write(
        pd.DataFrame({"participant_id": tiny.names, "sex": [0, 0, 0, 1], "age": [20, 35, 31, 44]}),
        tiny.root / "participants.tsv",
    )
    for old, new in (changes | {"n_permutations = 0": "n_permutations = 10"}).items():
        tiny.replace(old, new)
    assert {"Maps", "Quality"} < set(sections((tiny.run("all") / "report.html").read_text("utf-8")))


@pytest.mark.usefixtures("no_figures")
def test_maps_that_outlive_their_group_are_not_shown(tiny):
    tiny.replace("n_permutations = 0", "n_permutations = 10")
    assert "Maps" in sections((tiny.run("all") / "report.html").read_text("utf-8"))
    # As another version would have left them: under other keys, with facts of another shape.
    for path in tiny.out.glob("provenance/*.json"):
        record = json.loads(path.read_text())
        upstream = {name: "old" for name in record["Upstream"] if name != "group"}
        changes = {"Key": "old", "Upstream": upstream, "Facts": {"tests": [{}]}}
        path.write_text(json.dumps(record | changes))
    page = (tiny.run("behavior") / "report.html").read_text("utf-8")
    assert sections(page) == ["Findings", "Sample", "Behaviour", "Methods"]
    with pytest.raises(InputError, match="Run the participant level again"):
        tiny.run("group")
    assert "Maps" in sections((tiny.run("all") / "report.html").read_text("utf-8"))
