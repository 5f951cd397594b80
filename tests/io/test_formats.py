"""Files as people and other programs save them."""

import json
import runpy
import tomllib

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from bids import BIDSLayout
from nilearn.glm.first_level import make_first_level_design_matrix
from numpy.testing import assert_allclose
from scipy.io import savemat
from support import ROOT, Tiny, edit, public, read, write

from trialwise import InputError
from trialwise.cli import main
from trialwise.io.bids import Layout
from trialwise.io.confounds import MOTION, read_confounds
from trialwise.io.tables import read_table
from trialwise.io.tsv import read_output, write_table
from trialwise.study.sections import Data

RECIPES = runpy.run_path(str(ROOT / "examples/recipes.py"))
SAVED = {
    "commas": lambda text: text.replace("\t", ","),
    "semicolons and decimal commas": lambda text: text.replace("\t", ";").replace(".", ","),
    "Windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "blank rows": lambda text: "\n" + text.replace("\n", "\n\t\t\n", 3) + "\n\n",
    "stray spaces": lambda text: text.replace("\t", " \t ").replace("\n", " \n"),
    "quoted": lambda text: "".join(
        '"' + line.replace("\t", '"\t"') + '"\n' for line in text.splitlines()
    ),
    "upper case": str.upper,
    "bare ids": lambda text: text.replace("sub-0", ""),
}
pytestmark = pytest.mark.usefixtures("no_figures")


def test_tables_as_people_save_them(tiny):
    write(
        pd.DataFrame({"participant_id": tiny.names, "group": "x", "age": [20.5, 31, 44]}),
        tiny.root / "participants.tsv",
    )
    tiny.set("[learning]", 'model = "rescorla_wagner"\nmethod = "mle"')
    tiny.set("[group]", 'correlate = "age"')
    tiny.set("[events.outcome]", 'where = { trial_type = "outcome" }')
    tiny.replace('["pe"]', '["pe", "delta"]')
    texts = {
        path: path.read_text()
        for path in (tiny.events(), tiny.confounds(), tiny.root / "participants.tsv")
    }
    clean = read(tiny.run("all") / "group/roi_tests.tsv")
    assert clean["p"].notna().any()
    for name, save in SAVED.items():
        for path, text in texts.items():
            path.write_text(save(text), "utf-8", newline="")
        pd.testing.assert_frame_equal(
            read(tiny.run("all") / "group/roi_tests.tsv"), clean, obj=name
        )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\tb\n1\t2\n".encode("utf-16"), "not UTF-8"),
        (b"My study\na,b\n1,2\n", "header"),
        (b"a,b\n1,2,5\n", "line 2 has 3 cells"),
        (b"a\ta\n1\t2\n", "appears twice"),
        (b'a,b\n1,"2\n3,4\n', "quotation"),
        (b"\n", "empty"),
    ],
)
def test_ambiguous_tables_name_the_cause(tmp_path, content, message):
    (path := tmp_path / "table.csv").write_bytes(content)
    with pytest.raises(InputError, match=f"table.csv: .*{message}"):
        read_table(path)


def test_text_stays_text_in_a_spreadsheet(tmp_path):
    table = pd.DataFrame({"=name": ["=1+1", "@x", "-a", "'b", "-1.5", "plain"]})
    write_table(table, path := tmp_path / "table.tsv")
    assert path.read_text().split() == ["'=name", "'=1+1", "'@x", "'-a", "''b", "-1.5", "plain"]
    pd.testing.assert_frame_equal(read_output(path), table)


def test_labels_that_look_like_numbers_are_read_back_as_text(tmp_path):
    labels = {name: ["01", "1"] for name in ("run", "choice", "best", "instructed", "site")}
    table = pd.DataFrame(labels | {"reward": [0.5, 1]})
    write_table(table, tmp_path / "table.tsv")
    pd.testing.assert_frame_equal(read_output(tmp_path / "table.tsv", text=["site"]), table)


def test_each_programs_motion_file_gives_the_same_motion(tmp_path, rng):
    motion = rng.normal(0, [0.1] * 3 + [0.002] * 3, (20, 6))
    files = {
        "rp_a.txt": motion,
        "a.par": motion[:, [3, 4, 5, 0, 1, 2]],
        "a.1D": np.c_[np.degrees(motion[:, [5, 3, 4]]), motion[:, [2, 0, 1]]],
    }
    for name, values in files.items():
        np.savetxt(tmp_path / name, values)
        found = read_confounds(tmp_path / name, ["motion"], None, True)
        assert_allclose(found.table[MOTION], motion)
        assert_allclose(
            found.displacement[1:],
            np.abs(np.diff(motion * ([1] * 3 + [50] * 3), axis=0)).sum(axis=1),
        )
    with pytest.raises(InputError, match="motion_format"):
        read_confounds((tmp_path / "a.par").rename(tmp_path / "a.txt"), ["motion"], None, True)


def write_brik(data, stem):
    """An AFNI dataset on the grid of `Tiny`, with a TR of 2 s."""
    n = data.shape[3]
    attributes = {
        "DATASET_RANK": [3, n],
        "DATASET_DIMENSIONS": list(data.shape[:3]),
        "BRICK_TYPES": [3] * n,
        "SCENE_DATA": [2, 2, 0],
        "TAXIS_NUMS": [n, 0, 77002],
        "TAXIS_FLOATS": [0.0, 2.0],
        "DELTA": [-3.0, -3.0, 3.0],
        "BYTEORDER_STRING": "LSB_FIRST",
        "IJK_TO_DICOM_REAL": (np.diag([-1, -1, 1]) @ Tiny.AFFINE[:3]).ravel().tolist(),
    }
    text = ""
    for name, values in attributes.items():
        kind = {str: "string", int: "integer", float: "float"}[type(values[0])]
        body = f"'{values}~" if kind == "string" else " ".join(map(str, values))
        text += f"\ntype = {kind}-attribute\nname = {name}\ncount = {len(values)}\n{body}\n"
    stem.with_suffix(".HEAD").write_text(text)
    stem.with_suffix(".BRIK").write_bytes(data.astype("<f4").tobytes("F"))
    return stem.with_suffix(".HEAD")


def test_afni_images_and_tables_of_series_give_the_bids_result(tiny):
    expected, rows = tiny.betas(), []
    series = np.split(read(tiny.output("*regions_timeseries.tsv")).to_numpy(), 2)
    for run in (1, 2):
        write(
            pd.DataFrame(100 + series[run - 1], columns=["a", "b"]),
            table := tiny.root / f"series{run}.tsv",
        )
        np.savetxt(motion := tiny.root / f"rp_{run}.txt", read(tiny.confounds(run=run))[MOTION])
        bold = write_brik(nib.load(tiny.bold(run=run)).get_fdata(), tiny.root / f"run{run}+tlrc")
        rows.append(
            {
                "participant_id": "01",
                "run": run,
                "events": tiny.events(run=run),
                "confounds": motion.name,
                "bold": bold,
                "timeseries": table,
                "mask": tiny.mask(),
            }
        )
    tiny.replace('task = "t"', 'runs = "runs.tsv"')
    for table in (
        pd.DataFrame(rows).drop(columns="timeseries"),
        pd.DataFrame(rows).drop(columns=["bold", "mask"]).assign(t_r=2),
    ):
        write(table, tiny.config.with_name("runs.tsv"))
        assert_allclose(
            tiny.betas()[["effect", "variance"]], expected[["effect", "variance"]], rtol=1e-4
        )


def test_real_confounds_of_every_fmriprep_version():
    paths = list(public("fmriprep").rglob("*confounds*.tsv"))
    assert len(paths) == 14
    for path in paths:
        found, raw = (
            read_confounds(path, ["motion", "compcor", "global_signal"], None, True),
            read(path),
        )
        assert found.table.shape == (len(raw), 13)
        assert_allclose(found.displacement[1:], raw.filter(regex="(?i)framewise").iloc[1:, 0])


@pytest.mark.parametrize(
    ("name", "derivatives", "task", "space"),
    [
        ("ds001734", "derivatives/fmriprep", "MGT", "MNI152NLin2009cAsym"),
        ("ds004283", "derivatives", "lokicat", "T1w"),
        ("ds000052-fmriprep", ".", "weatherprediction", "MNI152NLin2009cAsym"),
        ("ds006185", ".", "bao", "MNI152NLin6Asym"),
    ],
)
def test_real_fmriprep_layouts(tmp_path, name, derivatives, task, space):
    source = public("fmriprep") / name
    rebuild_listing(source, tmp_path)
    if derivatives == ".":  # these come without their raw data
        (tmp_path / f"task-{task}_events.tsv").touch()
    participant = next(source.glob("sub-*")).name
    layout = Layout(tmp_path, tmp_path / derivatives, Data(task=task, space=space))
    runs = layout.find_runs(participant, with_images=True)
    assert any(run.problem is None for run in runs)
    for run in runs:
        images = f"*{run.session or ''}_task-{task}*run-*{run.run}_*preproc*.nii.gz"
        if not any((tmp_path / derivatives / participant).rglob(images)):
            assert "has no image of this run" in run.problem  # a run that was never preprocessed
            continue
        assert run.problem is None
        for path in (run.bold, run.mask, run.confounds):
            assert f"run-{run.run}_" in path.name.replace("run-0", "run-")
        assert 0.5 < run.t_r < 3


def rebuild_listing(source, root):
    """Make the files that a dataset lists: its own sidecars, and stand-ins for everything else."""
    listed = (source / "FILE_LISTING.txt").read_text().split()
    for name in [*listed, *(path.name for path in source.glob("*.json"))]:
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix != ".json":
            path.touch()
        elif (source / name).exists():
            path.write_text((source / name).read_text())
        else:
            path.write_text('{"RepetitionTime": 2}')


def test_sidecars_are_inherited_as_pybids_inherits_them(tiny):
    for name, t_r in {
        "task-t_bold.json": 3,
        "sub-01/sub-01_task-t_bold.json": 2.5,
        "sub-01/func/sub-01_task-t_run-02_bold.json": 1.5,
    }.items():
        (tiny.root / name).write_text(json.dumps({"RepetitionTime": t_r}))
    for name in tiny.names:
        for run in (1, 2):
            tiny.sidecar(name, run).unlink()
            tiny.events(name, run).with_name(f"{name}_task-t_run-0{run}_bold.nii.gz").touch()
    ours = Layout(tiny.root, tiny.root / "derivatives/fmriprep", Data(task="t"))
    theirs = [
        file.get_metadata()["RepetitionTime"]
        for file in BIDSLayout(tiny.root, validate=False).get(extension=".nii.gz")
    ]
    assert theirs == [2.5, 1.5, 3, 3, 3, 3]
    assert [run.t_r for name in tiny.names for run in ours.find_runs(name, True)] == theirs


def test_init_keeps_long_numbers_whole(tiny):
    edit(tiny.events(), lambda events: events.assign(day=20240101 + events.index))
    config = tiny.config.with_name("new.toml")
    assert main(["init", str(tiny.root), "--output", str(config)]) == 0
    assert '"day": 20240101 to 20240116' in config.read_text()


def test_init_writes_a_file_that_runs_and_check_lists_every_problem(tiny, capsys):
    edit(tiny.events(), lambda events: events.assign(**{'odd "name"\n[x]': "a\nb"}))
    config = tiny.config.with_name("new.toml")
    assert main(["init", str(tiny.root), "--output", str(config)]) == 0
    assert '# choice = "key"' in config.read_text()
    assert tomllib.loads(config.read_text())["events"] == {
        "outcome": {"where": {"trial_type": "outcome"}}
    }
    assert main(["init", str(tiny.root), "--output", str(config)]) == 2
    assert main(["check", str(tiny.root), "--config", str(config)]) == 0
    assert "GLM task: outcome" in capsys.readouterr().out
    edit(tiny.events("sub-01", 1), lambda events: events.assign(onset=events["onset"] * 1000))
    edit(tiny.events("sub-01", 2), lambda events: events.assign(duration=-1))
    tiny.confounds("sub-01", 2).unlink()
    tiny.bold("sub-02").write_text("not an image")
    tiny.sidecar("sub-03").write_text("{")
    assert main(["check", str(tiny.root), "--config", str(config)]) == 2
    message = capsys.readouterr().err
    for path in (
        tiny.events("sub-01", 1),
        tiny.events("sub-01", 2),
        tiny.bold("sub-01", 2),
        tiny.bold("sub-02"),
        tiny.sidecar("sub-03"),
    ):
        assert str(path) in message


def test_recipes_for_values_from_hbayesdm_and_matlab(tiny, tmp_path):
    edit(tiny.events(), lambda events: events.assign(key=events["key"].mask(events.index == 3)))
    trials = read(tiny.run("behavior") / "behavior/trials.tsv")
    wanted = trials["pe"].mask(trials["missed"])
    matrix, ids = wanted.to_numpy().reshape(3, -1)[::-1], ["03", "02", "01"]
    savemat(tmp_path / "v.mat", {"ids": np.array(ids, object), "delta": matrix})
    pd.DataFrame([pd.Series(row[np.isfinite(row)]) for row in matrix], ids).fillna(0).to_csv(
        tmp_path / "v.csv", index_label="subjID"
    )
    tiny.set("[learning]", 'values = "values.tsv"')
    for values in (
        RECIPES["values_from_hbayesdm"](tmp_path / "v.csv", trials),
        RECIPES["values_from_matlab"](tmp_path / "v.mat", trials),
    ):
        write(values, tmp_path / "values.tsv")
        assert read(tiny.run("behavior") / "behavior/trials.tsv")["delta"].equals(wanted)


def test_recipes_for_fsl_afni_and_bids(tiny, tmp_path):
    tiny.betas()
    events = RECIPES["weighted_events"](tiny.output("*_events.tsv"), {"outcome": ["pe"]})
    for name in ("to_bids", "to_fsl", "to_afni"):
        RECIPES[name](events, tmp_path)
    bids = read(tmp_path / "run-2_events.tsv")
    theirs = make_first_level_design_matrix(2.0 * np.arange(80), bids, hrf_model="spm")[
        "outcome_x_pe"
    ].to_numpy()
    ours = read(tiny.output("*main_design.tsv"))["outcome_x_pe"].to_numpy()[80:]
    assert_allclose(theirs / theirs.std(), ours / ours.std(), atol=1e-8)
    expected = bids.query("trial_type == 'outcome_x_pe'")
    assert_allclose(
        np.loadtxt(tmp_path / "run-2_outcome_x_pe.txt"),
        expected[["onset", "duration", "modulation"]],
        atol=1e-5,
    )
    married = (
        (tmp_path / "outcome_x_pe.1D")
        .read_text()
        .splitlines()[1]
        .replace("*", " ")
        .replace(":", " ")
    )
    assert_allclose(
        np.array(married.split(), float).reshape(-1, 3),
        expected[["onset", "modulation", "duration"]],
        atol=1e-5,
    )
