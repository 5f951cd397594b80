"""Kills, full disks, changed inputs and shared folders."""

import gzip
import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import nibabel as nib
import psutil
import pytest
from bids import BIDSLayout
from support import ROOT, read

from trialwise import InputError
from trialwise.cli import main

COMMAND = [sys.executable, "-m", "trialwise"]
MODEL = """
from trialwise import LearningModel, Parameter
class Mine(LearningModel):
    parameters = {"gamma": Parameter(0.1, 9)}
    def learn(self, state, trial, p):
        delta = trial.reward - state.q[trial.chosen]
        state.q[trial.chosen] += 0.3 * delta
        return {"delta": delta}
"""
pytestmark = pytest.mark.usefixtures("no_figures")


def visible(folder):
    return [path for path in folder.rglob("*") if path.is_file() and ".trialwise" not in path.parts]


def tables(folder):
    return {
        path.relative_to(folder): path.read_text()
        for path in visible(folder)
        if path.suffix == ".tsv"
    }


def assert_whole(folder, expected):
    assert tables(folder).items() <= expected.items()
    for path in visible(folder):
        if path.suffix == ".gz":
            gzip.decompress(path.read_bytes())
        if path.suffix == ".json":
            json.loads(path.read_text())


def redone(tiny, level="all"):
    """The records that a run writes anew."""
    before = {path: path.stat().st_mtime_ns for path in tiny.out.glob("provenance/*")}
    tiny.run(level)
    return {
        path.stem
        for path in tiny.out.glob("provenance/*")
        if before.get(path) != path.stat().st_mtime_ns
    }


def first_level(names):
    return {name for name in names if name.startswith("sub-")}


def wait_for(condition, process):
    while not condition() and process.poll() is None:
        time.sleep(0.001)


def test_a_killed_run_leaves_whole_files_and_resumes(tiny):
    expected = tables(tiny.run("all"))
    tiny.out = tiny.out.with_name("killed")
    for moment in [
        "behavior/*.tsv",
        ".trialwise/drafts/sub-01.maps*/*/*/*.gz",
        "sub-02/func/*.gz",
        "group/roi_betas.tsv",
    ]:
        process = subprocess.Popen(
            COMMAND + tiny.arguments("all", "--nprocs", "1"),
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        wait_for(lambda moment=moment: any(tiny.out.glob(moment)), process)
        os.killpg(process.pid, signal.SIGKILL)
        assert process.wait() == -signal.SIGKILL
        assert_whole(tiny.out, expected)
    assert tables(tiny.run("all")) == expected
    assert not list(tiny.out.glob(".trialwise/work/*"))


def test_a_full_disk_leaves_whole_files(tiny):
    expected = tables(tiny.run("all"))
    tiny.out = tiny.out.with_name("full")
    done = subprocess.run(
        COMMAND + tiny.arguments(),
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (25_000, 25_000)),
    )
    assert done.returncode == 1
    assert "Traceback" not in done.stderr
    assert_whole(tiny.out, expected)
    assert tables(tiny.run("all")) == expected


def test_a_killed_worker_ends_the_run_with_a_message(tiny):
    with psutil.Popen(COMMAND + tiny.arguments(), stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: (tiny.out / "behavior").exists(), process)
        process.children()[0].kill()
        assert "lack of memory" in process.communicate(timeout=30)[1]
    assert process.returncode == 1


def test_exactly_what_depends_on_a_change_is_redone(tiny, monkeypatch):
    (model := tiny.config.with_name("mine.py")).write_text(MODEL)
    tiny.set("[learning]", 'model = "mine.py:Mine"')
    tiny.set("[glm.other]", 'modulators = { outcome = ["delta"] }')
    tiny.run("all")
    assert redone(tiny) == set()
    tiny.set("[group]", "equal_variance = true")
    assert "group" in (names := redone(tiny))
    assert not first_level(names)
    model.write_text(MODEL.replace("0.3", "0.4"))
    assert first_level(redone(tiny)) == {
        f"{name}{part}" for name in tiny.names for part in ("", ".maps.other")
    }
    tiny.save(nib.load(tiny.bold()).get_fdata()[::-1], tiny.bold())
    assert first_level(redone(tiny)) == {
        "sub-01",
        "sub-01.series",
        "sub-01.maps.main",
        "sub-01.maps.other",
    }
    tiny.output("*main_contrast-outcome_stat-z*", "sub-02").unlink()
    assert first_level(redone(tiny)) == {"sub-02", "sub-02.maps.main"}
    monkeypatch.setattr("trialwise.io.fingerprints.versions", lambda: {"trialwise": "next"})
    assert len(first_level(redone(tiny))) == 12


def test_regions_alone_need_no_second_read_and_outdated_maps_go(tiny, monkeypatch):
    tiny.run("all")
    assert list(tiny.out.rglob("*.nii.gz"))
    monkeypatch.setattr("trialwise.spaces.voxels.stream_volumes", None)
    tiny.set("[first_level]", "maps = false")
    tiny.replace('["pe"]', '["won"]')
    assert first_level(redone(tiny)) == set(tiny.names)
    assert not list(tiny.out.rglob("*.nii.gz"))


def test_the_group_level_never_mixes_settings_and_nothing_lingers(tiny):
    tiny.set("[glm.other]", "")
    tiny.run("all")
    assert (tiny.out / "group/roi_tests.tsv").exists()
    assert list(tiny.out.glob("sub-01/func/*other*"))
    tiny.replace("[glm.other]", "")
    tiny.run(participant_label=["01", "02"])
    assert not (tiny.out / "group/roi_tests.tsv").exists()
    with pytest.raises(InputError, match="sub-03 come from other settings"):
        tiny.run("group")
    for run in (1, 2):
        tiny.events("sub-03", run).unlink()
    betas = read(tiny.run("group") / "group/roi_betas.tsv")
    assert set(betas["analysis"]) == {"main"}
    assert set(betas["participant_id"]) == {"sub-01", "sub-02"}
    assert not list(tiny.out.glob("sub-01/func/*other*"))


def test_jobs_share_a_folder_that_pybids_can_index(tiny):
    inputs = {path: path.stat().st_mtime_ns for path in tiny.root.rglob("*")}
    expected = tables(tiny.run("all"))
    tiny.out = tiny.out.with_name("shared")
    jobs = [
        subprocess.Popen(COMMAND + tiny.arguments("participant", "--participant-label", *x))
        for x in (["01"], ["2", "sub-03"])
    ]
    assert [job.wait() for job in jobs] == [0, 0]
    assert tables(tiny.run("group")) == expected
    assert inputs == {path: path.stat().st_mtime_ns for path in tiny.root.rglob("*")}
    (found,) = BIDSLayout(tiny.out, validate=False, is_derivative=True).get(
        subject="01", suffix="design", extension=".tsv"
    )
    assert found.get_metadata()["Settings"]["first_level"]["noise_model"] == "arma11"
    assert str(tiny.bold()) in found.get_metadata()["Sources"]


def test_a_folder_that_is_not_ours_is_left_alone(tiny, capsys):
    tiny.out = tiny.root / "derivatives/fmriprep"
    before = sorted(tiny.out.rglob("*"))
    assert main(tiny.arguments()) == 2
    assert "did not write" in capsys.readouterr().err
    assert sorted(tiny.out.rglob("*")) == before


def test_slurm_gives_the_local_tables(tiny):
    daemons = [Path("/usr/sbin", name) for name in ("slurmctld", "slurmd", "munged")]
    if os.geteuid() != 0 or not all(path.exists() for path in daemons):
        pytest.skip("needs root, and Debian's slurm-wlm and munge")
    expected = tables(tiny.run("all"))
    script = """
        trialwise run "$1" "$2/plugin" all --config "$3" --plugin SLURM --nprocs 1
        bash "$4" "$1" "$2/array" "$3"
        while [ -n "$(squeue --noheader)" ]; do sleep 0.5; done
    """
    arguments = [tiny.root, tiny.out.parent, tiny.config, ROOT / "examples/slurm_array.sh"]
    environment = os.environ | {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    command = ["bash", ROOT / "tests/with_slurm.sh", "bash", "-ec", script, "-", *arguments]
    done = subprocess.run(
        command, cwd=tiny.out.parent, env=environment, capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 0, done.stderr
    assert tables(tiny.out.with_name("plugin")) == tables(tiny.out.with_name("array")) == expected


def test_the_group_level_loses_nothing_of_another_versions_results(tiny, no_figures):
    tiny.run("all")
    for path in tiny.out.glob("provenance/*.json"):
        record = json.loads(path.read_text())
        path.write_text(json.dumps(record | {"Key": "older", "Versions": {"trialwise": "0.1.0"}}))
    before = {path: path.read_bytes() for path in tiny.out.glob("[!.]*/**/*.*")}
    with pytest.raises(InputError, match="other versions"):
        tiny.run("group")
    assert {path: path.read_bytes() for path in tiny.out.glob("[!.]*/**/*.*")} == before
