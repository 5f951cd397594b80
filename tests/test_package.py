"""The package as users' editors and interpreters see it."""

import re
import subprocess
import sys
from collections import Counter

from support import ROOT

import trialwise


def test_no_two_modules_share_a_name():
    folders = ("src", "pipelines", "rois")
    names = Counter(path.stem for folder in folders for path in (ROOT / folder).rglob("*.py"))
    assert {name for name, count in names.items() if count > 1} == {"__init__"}


def test_a_type_checker_sees_the_public_names(tmp_path):
    package = tmp_path / "trialwise"  # laid out as it is when installed
    package.mkdir()
    for path in [*(ROOT / "src/trialwise").iterdir(), ROOT / "pipelines"]:
        (package / path.name).symlink_to(path)
    reveals = [f"reveal_type(trialwise.{name})" for name in trialwise.__all__]
    (tmp_path / "script.py").write_text("\n".join(["import trialwise", *reveals]))
    # Leaving out numpy, pandas and the like saves most of the time.
    options = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, "script.py"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    revealed = re.findall('Revealed type is "(.*)"', done.stdout)
    types = dict(zip(trialwise.__all__, revealed, strict=True))
    assert [name for name, kind in types.items() if kind == "Any"] == []
    assert types["simulate_study"].endswith("-> pathlib.Path")
