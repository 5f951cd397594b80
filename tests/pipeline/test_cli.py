import subprocess
import sys

import numpy as np
import pytest
from support import edit, read

from trialwise.cli import main

pytestmark = pytest.mark.usefixtures("no_figures")


def test_help_imports_nothing_heavy():
    code = "import sys, trialwise.cli; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "trialwise.cli" in loaded
    assert loaded.isdisjoint({"numpy", "pandas", "pydantic", "nipype"})


def test_levels_in_turn(tiny, capsys):
    for level in ("behavior", "participant", "group"):
        assert main(tiny.arguments(level)) == 0
    assert "sub-03: done" in capsys.readouterr().err
    row = read(tiny.out / "group/roi_tests.tsv").query(
        "contrast == 'outcome_x_pe' and test == 'one_sample'"
    )
    assert row["estimate"].tolist() == pytest.approx([tiny.EFFECT] * 2, rel=0.02)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("smoothing_fwhm", "smothing_fwhm", ["study.toml", "Did you mean 'smoothing_fwhm'"]),
        (
            "smoothing_fwhm = 0",
            "smoothing_fwhm = -1",
            ["study.toml", "first_level.smoothing_fwhm", "-1"],
        ),
        ("[trials]", "[trials", ["study.toml", "line 4"]),
        ('task = "t"', 'task = "u"', ["bids", "no task 'u'"]),
        ('"key"', '"keys"', ["run-01_events.tsv", "Did you mean 'key'"]),
        ('["pe"]', '["pee"]', ["study.toml", "Did you mean 'pe'"]),
        (
            "[trials]",
            'space = "T1w"\n[trials]',
            ["no image of this run in T1w", "MNI152NLin2009cAsym"],
        ),
        ("[rois]", 'contrasts = { c = "outcome + 1" }\n[rois]', ["[glm.main]", "no weighted sum"]),
        (
            "[rois]",
            'contrasts = { c = "outcom" }\n[rois]',
            ["[glm.main]", "Did you mean 'outcome'"],
        ),
        ("[events.outcome]", "[events.outcome]\nwhere = { won = 7 }", ["no row matches"]),
        ("[group]", '[group]\nby = "sex"', ["participants.tsv", "no column 'sex'"]),
        (
            "[group]",
            '[learning]\nmodel = "dual"\n[group]',
            ["study.toml", "Did you mean 'dual_rate'"],
        ),
        (
            "radius = 3 }\nb",
            "radius = 3, labels = [1] }\nb",
            ["rois.a", "give `center` and `radius`"],
        ),
    ],
)
def test_a_bad_study_file_ends_with_status_2_before_any_output(tiny, capsys, old, new, expected):
    tiny.replace(old, new)
    assert main(tiny.arguments()) == 2
    message = capsys.readouterr().err
    assert all(part in message for part in expected), message
    assert "Traceback" not in message
    assert not tiny.out.exists()


def test_one_bad_participant_does_not_stop_the_rest(tiny, capsys):
    edit(
        tiny.events("sub-01"),
        lambda events: events.assign(duration=np.where(events.index == 2, np.nan, 2)),
    )
    tiny.bold("sub-02").write_bytes(tiny.bold("sub-02").read_bytes()[:40000])
    assert main(tiny.arguments()) == 2
    message = capsys.readouterr().err
    assert f"{tiny.events('sub-01')}: line 4" in message
    assert f"{tiny.bold('sub-02')}: the image is cut short" in message
    assert "Not analysed: sub-01, sub-02" in message
    assert set(read(tiny.out / "group/roi_betas.tsv")["participant_id"]) == {"sub-03"}
    excluded = read(tiny.out / "group/exclusions.tsv")["participant_id"]
    assert excluded.tolist() == ["sub-01", "sub-02"]
    assert not (tiny.out / "sub-02").exists()
