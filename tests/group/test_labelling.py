"""What groups and levels are called changes no number, and different codes stay apart."""

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats
from support import Tiny, read, write

from trialwise import compare_groups, compare_maps, plot_effects
from trialwise.group.genetics import code_genotypes, logistic_test
from trialwise.group.sample import chi_square, describe, median_split
from trialwise.labels import Difference

EARLY = 20240101.0
LATE = 20240115.0
NUMBERS = ["n", "estimate", "statistic", "df", "p", "p_corrected"]


@pytest.fixture
def people(rng):
    return pd.DataFrame(
        {
            "participant_id": range(20),
            "wave": np.repeat([EARLY, LATE], 10),
            "age": rng.normal(30, 5, 20),
            "effect": rng.normal(np.repeat([2, 1], 10)),
        }
    )


@pytest.fixture
def repeated(rng):
    """Three groups in three sessions and two regions, with effects so large that no p nears 1."""
    table = pd.DataFrame({"participant_id": range(18), "group": np.repeat(list("abc"), 6)})
    table["age"] = rng.normal(size=18)
    table = table.merge(pd.DataFrame({"session": list("xyz")}), how="cross")
    table = table.merge(pd.DataFrame({"roi": ["left", "right"]}), how="cross")
    size = table["group"].map({"a": 1, "b": 2, "c": 3}) + table["age"] / 4
    size *= table["session"].map({"x": 1, "y": 2, "z": 3})
    return table.assign(effect=rng.normal(size, 0.1))


@pytest.mark.parametrize("dtype", [float, int, "Int64", "category", object, str])
def test_long_codes_are_two_groups(people, dtype):
    found = compare_groups(people.astype({"wave": dtype}), by="wave")
    assert found["groups"].tolist() == ["all", "20240101", "20240115", "20240101 - 20240115"]
    assert found["n"].tolist() == [20, 10, 10, 20]
    peer = stats.ttest_ind(people["effect"][:10], people["effect"][10:], equal_var=False)
    assert_allclose(found[["statistic", "p"]].iloc[-1], peer)


def test_close_fractions_are_two_groups(people):
    found = compare_groups(people.assign(dose=np.repeat([0.1000001, 0.1000002], 10)), by="dose")
    assert found["groups"].iloc[-1] == "0.1000001 - 0.1000002"


def test_long_codes_are_two_groups_in_maps(people, rng):
    data = rng.normal(size=(20, 4, 4, 4))
    maps = {i: nib.Nifti1Image(volume, np.eye(4)) for i, volume in enumerate(data)}
    found = compare_maps(maps, people, "wave", n_permutations=10)
    test = found["two_sample", "20240101 - 20240115"]
    assert test.compared == Difference("20240101", "20240115")
    assert found["one_sample", "20240115"].compared is None
    peer = stats.ttest_ind(data[:10], data[10:], equal_var=False)
    assert_allclose(test.images["t"].get_fdata(), peer.statistic, atol=1e-4)


def test_long_codes_are_two_levels(people):
    found = compare_groups(people.assign(participant_id=[*range(10)] * 2), within="wave")
    assert found["wave"].tolist() == [EARLY, LATE, "20240101 - 20240115"]
    peer = stats.ttest_rel(people["effect"][:10], people["effect"][10:])
    assert_allclose(found[["statistic", "p"]].iloc[-1], peer)


def test_long_codes_in_demographics(people):
    table = describe(people, ["age"], "wave")
    assert table["groups"].tolist() == ["20240101", "20240115"]
    assert_allclose(table["mean"], [people["age"][:10].mean(), people["age"][10:].mean()])
    assert chi_square(people["age"] > 30, people["wave"])["groups"] == "20240101, 20240115"


@pytest.mark.parametrize("within", ["20240115", "20240115.0"])
def test_long_codes_in_a_split(people, within):
    split = median_split(people["age"], people["wave"], within)
    assert split.value_counts().to_dict() == {"20240101": 10, "20240115 low": 5, "20240115 high": 5}


def test_numbers_as_genotypes_and_their_groups(people):
    dose, _ = code_genotypes(pd.Series([11.0, 12.0, np.nan, 22.0]), "2")
    assert_allclose(dose, [0, 1, np.nan, 2])
    row = logistic_test(people["wave"], people["effect"], people[[]])
    assert row["groups"] == "20240101 - 20240115"
    assert row["estimate"] > 0


@pytest.mark.usefixtures("no_figures")
def test_long_codes_in_a_study(tmp_path):
    study = Tiny(tmp_path, n_people=6, n_runs=1)
    people = {
        "participant_id": study.names,
        "wave": np.repeat([EARLY, LATE], 3),
        "age": [20, 22, 24, 30, 33, 36],
    }
    write(pd.DataFrame(people), study.root / "participants.tsv")
    study.set("[group]", 'by = "wave"')
    study.run("all")
    cell = "contrast == 'outcome_x_pe' and roi == 'a'"
    betas = read(study.out / "group/roi_betas.tsv").query(cell)["effect"].to_numpy()
    tests = read(study.out / "group/roi_tests.tsv").query(cell).set_index(["test", "groups"])
    found = tests["statistic"]["two_sample_plain", "20240101 - 20240115"]
    peer = stats.ttest_ind(betas[:3], betas[3:], equal_var=False)
    assert found == pytest.approx(peer.statistic, rel=1e-3)
    ages = read(next(study.out.rglob("demographics.tsv")), dtype={"groups": str})
    assert ages.set_index("groups")["mean"].to_dict() == {"20240101": 22, "20240115": 33}


@pytest.mark.parametrize(
    "names",
    [
        {"x": "pre - post", "y": "pre - rest"},
        {"x": "x", "y": "x - z"},  # a level that is spelt like a difference
        {"a": "a - b"},
        {"a": "all"},
    ],
    ids=str,
)
def test_names_change_no_number(repeated, names):
    """The new names sort as the old ones did, so the rows stay in order."""
    options = {"by": "group", "within": "session", "correlate": "age"}
    expected = compare_groups(repeated, **options)
    found = compare_groups(repeated.replace({"session": names, "group": names}), **options)
    assert found["test"].tolist() == expected["test"].tolist()
    assert_allclose(found[NUMBERS], expected[NUMBERS])


def test_pairs_of_levels_are_one_family_and_each_level_its_own(repeated):
    repeated = repeated.replace({"session": {"x": "pre - post", "y": "pre - rest"}})
    found = compare_groups(repeated, within="session")
    family_sizes = (found["p_corrected"] / found["p"]).groupby(found["test"])
    assert_allclose(family_sizes.get_group("one_sample"), [2] * 6)
    assert_allclose(family_sizes.get_group("paired"), [2 * 3] * 6)


def test_a_group_called_all_is_not_everyone(people):
    people["cancer"] = np.repeat(["all", "aml"], [8, 12])
    found = compare_groups(people, by="cancer", correlate="age").set_index(["test", "groups"])
    for test in ("one_sample", "regression"):
        assert found["n"][test].to_dict() == {"all": 20, "all (cancer)": 8, "aml": 12}
    assert found["estimate"]["pearson", "all"] == pytest.approx(
        people["age"].corr(people["effect"])
    )


@pytest.mark.parametrize("names", [["all", "aml"], [EARLY, LATE]], ids=str)
def test_each_groups_bar_shows_its_own_test(people, rng, names):
    betas = people.assign(roi="vs", group=np.repeat(names, 10), variance=rng.lognormal(size=20))
    tests = compare_groups(betas, by="group", tests="one_sample", plain=False)
    ax = plot_effects(betas, tests, "group", ax=Figure().subplots())
    assert_allclose([bar.get_height() for bar in ax.patches], tests["estimate"][1:])
