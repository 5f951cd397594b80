"""Inputs that break tools like this one, through a whole study."""

import gzip
import shutil

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import Tiny, edit, read, write

from trialwise import InputError
from trialwise.cli import main

PE = ("outcome_x_pe", "a")
MODEL = 'model = "rescorla_wagner"\nmethod = "mle"'
pytestmark = pytest.mark.usefixtures("no_figures")


def assert_finds_the_effect(tiny):
    assert tiny.betas().loc[PE, "effect"] == pytest.approx(Tiny.EFFECT, rel=0.02)


def assert_refused(tiny, *parts):
    with pytest.raises(InputError) as caught:
        tiny.run(participant_label=["01"])
    for part in parts:
        assert str(part) in str(caught.value)


def change_cell(path, row, **values):
    table = read(path).astype(object)
    table.loc[row, list(values)] = list(values.values())
    write(table, path)


def test_a_constant_modulator_is_na_with_its_reason(tiny):
    tiny.set("[learning]", MODEL)
    tiny.replace('["pe"]', '["pe", "alpha"]')
    betas = tiny.betas()
    assert betas.loc["outcome_x_alpha", "effect"].isna().all()
    assert betas.loc["outcome_x_alpha", "note"].str.contains("constant").all()
    assert list(tiny.out.rglob("*Xpe*"))
    assert not list(tiny.out.rglob("*Xalpha*"))
    assert_finds_the_effect(tiny)


@pytest.mark.parametrize(
    ("row", "values", "parts"),
    [
        (2, {"duration": np.nan}, ["line 4", "no duration"]),
        (2, {"onset": 50000}, ["line 4", "milliseconds"]),
        (2, {"pe": "high"}, ["line 4", "'high'"]),
        (2, {"onset": "1,234"}, ["line 4", "decimal point"]),
    ],
)
def test_a_bad_cell_is_named_by_file_and_line(tiny, row, values, parts):
    change_cell(tiny.events(), row, **values)
    assert_refused(tiny, tiny.events(), *parts)


def test_the_same_row_twice(tiny):
    edit(tiny.events(), lambda events: events.iloc[[0, 1, 1, *range(2, 16)]])
    assert_refused(tiny, tiny.events(), "line 3, 4")


def test_early_onsets_and_rows_without_a_type_are_kept(tiny):
    change_cell(tiny.events(), 0, onset=-2, trial_type=np.nan)
    change_cell(tiny.events(), 1, onset=0)
    tiny.betas()
    assert read(tiny.output("*_events.tsv"))["onset"][:2].tolist() == [-2, 0]


def test_values_from_elsewhere_are_joined_by_key(tiny):
    change_cell(tiny.events(), 1, key=np.nan)
    tiny.run("behavior")
    trials = read(tiny.out / "behavior/trials.tsv")
    values = trials.loc[~trials["missed"], ["participant_id", "run", "trial", "pe"]].rename(
        columns={"pe": "theirs"}
    )
    write(values[::-1], path := tiny.config.with_name("values.tsv"))
    tiny.set("[learning]", 'values = "values.tsv"')
    tiny.run("behavior")
    joined = read(tiny.out / "behavior/trials.tsv")
    assert joined["theirs"].equals(trials["pe"].mask(trials["missed"]))
    for wrong, part in [
        (values[1:], "no row for 1 trial"),
        (values[:0], "a header but no rows"),
        (values.assign(trial=values["trial"] - 1), "does not have"),
    ]:
        write(wrong, path)
        assert_refused(tiny, path, part)


def test_zeros_stored_on_missed_trials_mean_nothing(tiny):
    for name in tiny.names:
        for run in (1, 2):
            edit(tiny.events(name, run), lambda events: events.assign(won=150 * events["won"] - 50))
    change_cell(tiny.events(), 1, key="none", won=0, pe=0)
    tiny.set("[trials]", 'missing = "none"')
    tiny.set("[learning]", MODEL)
    assert_refused(tiny, "size 100", "reward_values")
    tiny.set("[trials]", 'reward_values = { "100" = 1, "-50" = -1 }')
    assert_finds_the_effect(tiny)
    assert "outcome_missed" in read(tiny.output("*main_design.tsv"))
    change_cell(tiny.events(), 2, won=0)
    assert_refused(tiny, "line 4", "reward_values")


def test_only_the_first_value_of_a_difference_may_be_missing(tiny):
    edit(tiny.confounds(), lambda table: table.assign(trans_x_derivative1=table["trans_x"].diff()))
    tiny.set("[first_level]", 'confounds = ["trans_*"]')
    assert_finds_the_effect(tiny)
    change_cell(tiny.confounds(), 9, trans_x_derivative1=np.nan)
    assert_refused(tiny, tiny.confounds(), "line 11")


def test_each_run_has_its_own_clock(tiny, tmp_path, capsys):
    other = Tiny(tmp_path / "other", t_r=1.0, start_time=0.5)
    for file in (Tiny.events, Tiny.bold, Tiny.sidecar, Tiny.confounds):
        shutil.copy(file(other, "sub-01", 2), file(tiny, "sub-01", 2))
    image = nib.load(tiny.bold())
    image.header.set_xyzt_units("mm", "sec")
    nib.Nifti1Image(image.get_fdata(), image.affine, image.header).to_filename(tiny.bold())
    assert_finds_the_effect(tiny)
    times = read(tiny.output("*motion_timeseries.tsv")).groupby("run")["frame_time"]
    assert times.head(2).tolist() == [0, 2, 0.5, 1.5]
    assert main(["check", str(tiny.root), "--config", str(tiny.config)]) == 0
    assert "header's TR is 1 s; the given 2 s is used" in capsys.readouterr().out


def test_unsteady_and_moving_volumes_are_censored_on_the_true_clock(tiny):
    tiny.betas()
    whole = read(tiny.output("*main_design.tsv"))
    data = nib.load(tiny.bold()).get_fdata()
    data[..., [0, 1, 30]] *= 1.5
    tiny.save(data, tiny.bold())
    edit(
        tiny.confounds(),
        lambda x: x.assign(**{f"non_steady_state_outlier0{i}": (x.index == i) * 1 for i in (0, 1)}),
    )
    change_cell(tiny.confounds(), 30, framewise_displacement=5)
    assert_finds_the_effect(tiny)
    assert_allclose(read(tiny.output("*main_design.tsv")), whole.drop([0, 1, 30]), atol=1e-9)


def test_too_much_motion_is_an_exclusion_and_no_failure(tiny):
    edit(tiny.confounds(), lambda table: table.assign(framewise_displacement=0.6))
    edit(tiny.events("sub-02", 1), lambda events: events[:0])
    edit(tiny.events("sub-02", 2), lambda events: events[:0])
    write(pd.DataFrame({"participant_id": [*tiny.names, "sub-09"]}), tiny.root / "participants.tsv")
    assert main(tiny.arguments()) == 0
    stages = read(tiny.out / "group/exclusions.tsv")["stage"]
    assert stages.tolist() == ["motion", "behavior", "data"]
    notes = read(tiny.out / "group/roi_tests.tsv")["note"]
    assert set(notes.str.contains("too few participants")) == {True}


def test_cosines_and_high_pass_are_one_drift_basis(tiny):
    for run in (1, 2):
        edit(
            tiny.confounds(run=run),
            lambda x: x.assign(cosine00=np.cos(np.pi * (x.index + 0.5) / len(x))),
        )
    tiny.set("[first_level]", 'confounds = ["motion", "high_pass", "cosine*"]')
    tiny.betas()
    assert read(tiny.output("*main_design.tsv")).filter(like="cosine").shape[1] == 0
    tiny.set("[first_level]", "high_pass = 0")
    tiny.betas()
    assert read(tiny.output("*main_design.tsv")).filter(like="cosine").shape[1] == 2


def test_confounds_of_another_length(tiny):
    edit(tiny.confounds(), lambda table: table[:-1])
    assert_refused(tiny, tiny.confounds(), "79 rows", tiny.bold(), "80 volumes")


def test_an_empty_motion_file(tiny):
    (tiny.root / "rp_1.txt").touch()
    row = {"participant_id": "01", "events": tiny.events(), "bold": tiny.bold(), "t_r": 2}
    write(pd.DataFrame([row | {"confounds": "rp_1.txt"}]), tiny.root / "runs.tsv")
    tiny.replace('task = "t"', 'runs = "bids/runs.tsv"')
    assert_refused(tiny, "rp_1.txt has 0 rows")


def test_extra_entities_are_matched_and_real_ambiguity_is_listed(tiny):
    for path in list(tiny.bold().parent.iterdir()):
        path.rename(
            path.with_name(path.name.replace("_run", "_dir-AP_run").replace("Asym_", "Asym_res-2_"))
        )
    assert_finds_the_effect(tiny)
    for path in list(tiny.bold().parent.glob("*res-2*")):
        shutil.copy(path, path.with_name(path.name.replace("res-2", "res-3")))
    assert_refused(tiny, "res-2_desc-preproc", "res-3_desc-preproc", "entities")
    tiny.set("[data]", "entities = { res = 2 }")
    assert_finds_the_effect(tiny)


def test_a_condition_that_one_run_lacks(tiny):
    edit(tiny.events(), lambda events: events.assign(key="L"))
    tiny.set("[events.outcome]", 'split_by = "key"')
    tiny.set("[glm.main]", 'contrasts = { both = "(L_x_pe + R_x_pe) / 2" }')
    assert_allclose(tiny.betas().loc[["R_x_pe", "both"], "effect"], Tiny.EFFECT, rtol=0.03)


def test_masks_are_intersected_and_coverage_says_so(tiny):
    mask = np.ones((14, 14, 12))
    mask[8:, 8:] = 0
    tiny.save(mask, tiny.mask(run=2), nib.affines.from_matvec(np.eye(3) * 1.5, (-9.7, -9.7, -9.7)))
    tiny.set(
        "[rois]",
        "edge = { center = [-9, 0, 0], radius = 4 }\nfar = { center = [60, 0, 0], radius = 4 }",
    )
    betas = tiny.betas().loc["outcome_x_pe"]
    beyond_the_grid = 2.5**2 * (3 * 4 - 2.5) / (4 * 4**3)  # a cap 2.5 mm high, of a 4 mm sphere
    assert betas.loc["edge", "coverage"] == pytest.approx(1 - beyond_the_grid, abs=0.02)
    assert betas["effect"].notna().to_dict() == {"edge": True, "far": False, "a": True, "b": False}
    expected = np.ones(Tiny.SHAPE, bool)
    expected[4:, 4:] = False
    assert_array_equal(nib.load(tiny.output("*Xpe_stat-effect*")).get_fdata() != 0, expected)


def test_centred_images_are_refused(tiny):
    tiny.save(nib.load(tiny.bold()).get_fdata() / 10 - 100, tiny.bold())
    assert_refused(tiny, tiny.bold(), 'scaling = "none"')


def test_a_target_that_overlaps_its_seed_is_kept_out_of_the_family(tiny):
    tiny.set("[rois]", "near = { center = [-3, 0, 0], radius = 3 }")
    tiny.set("[ppi.p]", 'seed = "a"\nevent = "outcome"\nby = "won"')
    tiny.run("all")
    tests = (
        read(tiny.out / "group/roi_tests.tsv")
        .query("analysis == 'p' and test == 'one_sample'")
        .set_index("roi")
    )
    assert "overlaps" in tests.loc["near", "note"]
    assert tests["p_corrected"].dropna().to_dict() == {"b": tests.loc["b", "p"]}


def test_a_link_without_content_and_an_impossible_header(tiny):
    image = nib.load(tiny.bold())
    tiny.bold().unlink()
    tiny.bold().symlink_to("../../.git/annex/objects/absent")
    assert_refused(tiny, tiny.bold(), "datalad get")
    tiny.bold().unlink()
    for shape, part in [
        ((30000, 30000, 30000, 80), "limits are"),
        ((300, 300, 300, 80), "cut short"),
    ]:
        image.header.set_data_shape(shape)
        tiny.bold().write_bytes(gzip.compress(image.header.binaryblock + bytes(900)))
        assert_refused(tiny, tiny.bold(), part)


def test_orientation_storage_and_nans_outside_the_brain_change_nothing(tiny):
    tiny.replace("smoothing_fwhm = 0", "smoothing_fwhm = 5")
    images = [nib.load(tiny.bold(run=run)) for run in (1, 2)]
    volumes = [
        np.pad(np.round(image.get_fdata() * 10)[1:], [(1, 0), (0, 0), (0, 0), (0, 0)])
        for image in images
    ]
    for run, data in enumerate(volumes, 1):
        tiny.save(data, tiny.bold(run=run))
    clean = tiny.betas()
    turned = nib.Nifti1Image(volumes[0].astype(np.int16), Tiny.AFFINE).as_reoriented(
        [[1, -1], [2, 1], [0, -1]]
    )
    tiny.bold().unlink()
    turned.to_filename(tiny.bold().with_suffix(""))
    tiny.save(np.where(volumes[1] == 0, np.nan, volumes[1]), tiny.bold(run=2))
    assert_allclose(tiny.betas()[["effect", "variance"]], clean[["effect", "variance"]], rtol=1e-3)


def test_sessions_apart_are_paired_and_tasks_keep_their_order(tiny):
    for path in list(tiny.root.rglob("sub-*_task-*")):
        session = "pre" if "1" in path.name.partition("_run-")[2][:2] else "post"
        target = (
            path.parents[1]
            / f"ses-{session}/func"
            / path.name.replace("_task", f"_ses-{session}_task")
        )
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
    tiny.set("[learning]", MODEL)
    assert_refused(tiny, "order of the sessions")
    tiny.set("[data]", 'sessions = ["pre", "post"]')
    tiny.replace("n_permutations = 0", 'within = "session"\nn_permutations = 20')
    tiny.run("all")
    sessions = read(tiny.out / "behavior/trials.tsv")["session"]
    assert sessions[:32].tolist() == ["pre"] * 16 + ["post"] * 16
    betas = read(tiny.out / "group/roi_betas.tsv").query(
        "contrast == 'outcome_x_pe' and roi == 'a'"
    )
    paired = read(tiny.out / "group/roi_tests.tsv").query(
        "contrast == 'outcome_x_pe' and roi == 'a' and test == 'paired_plain'"
    )
    means = betas.groupby("session")["effect"].mean()
    assert paired["estimate"].item() == pytest.approx(means["post"] - means["pre"])
    assert list(tiny.out.glob("group/maps/*ses-postVspre*test-paired*"))


def test_tasks_in_the_order_listed_and_logs_under_beh(tiny):
    for name in tiny.names:
        write(
            read(tiny.events(name)).drop(columns="onset"),
            tiny.root / name / "beh" / f"{name}_task-before_beh.tsv",
        )
    tiny.config.write_text(
        '[data]\ntask = ["t", "before"]\n'
        '[trials]\nchoice = "key"\nreward = "won"\n'
        f'[learning]\n{MODEL}\nreset = "run"'
    )
    tiny.run("all")
    trials = read(tiny.out / "behavior/trials.tsv").query("participant_id == 'sub-01'")
    assert trials["task"].tolist() == ["t"] * 32 + ["before"] * 16
    assert trials["value"].iloc[[0, 16, 32]].tolist() == [0, 0, 0]
