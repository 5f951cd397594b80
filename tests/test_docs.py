"""The manual is complete, and its code runs."""

import re
import tomllib
import typing

import pytest
from support import ROOT

import trialwise
from trialwise.behavior.models.catalog import MODELS
from trialwise.cli import main
from trialwise.paradigms.reversal.decks import draw_population
from trialwise.study import sections as settings
from trialwise.study.definition import Study

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def section_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, settings.Section):
        return annotation
    return next(filter(None, map(section_of, typing.get_args(annotation))), None)


def test_every_key_is_documented_in_its_section_and_no_other_is():
    text = (ROOT / "docs/study-file.md").read_text("utf-8")
    documented = {
        re.match(r"\w+", part)[0]: {
            key
            for cell in re.findall(r"^\| (`.*?) \|", part, re.MULTILINE)
            for key in re.findall(r"\w+", cell)
        }
        for part in text.split("\n## [")[1:]
    }
    sections = {
        name: section_of(field.annotation)
        for name, field in Study.model_fields.items()
        if name != "seed"
    }
    assert documented == {name: set(section.model_fields) for name, section in sections.items()}


@pytest.mark.parametrize(("page", "names"), [("python", trialwise.__all__), ("models", MODELS)])
def test_every_name_is_documented(page, names):
    text = (ROOT / f"docs/{page}.md").read_text("utf-8")
    assert [name for name in names if f"`{name}`" not in text] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            assert anchor in [
                x.lower().replace(" ", "-")
                for x in re.findall("^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            ]


def test_the_readmes_study_file_runs(tmp_path):
    assert (
        main(
            [
                "simulate",
                str(tmp_path / "bids"),
                "--participants",
                "2",
                "--runs",
                "1",
                "--voxel-size",
                "12",
            ]
        )
        == 0
    )
    (config := tmp_path / "study.toml").write_text(text := blocks("README.md", "toml")[0])
    assert (
        main(["run", str(tmp_path / "bids"), str(tmp_path / "out"), "all", "--config", str(config)])
        == 0
    )
    assert all(
        name in (tmp_path / "out/group/roi_betas.tsv").read_text()
        for name in tomllib.loads(text)["glm"]
    )


def test_the_python_page_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(blocks("docs/python.md", "python")[0], names := {})
    assert names["tests"]["estimate"][0] == pytest.approx(0.21, abs=0.12)


def test_the_model_in_the_manual_fits():
    exec(blocks("docs/models.md", "python")[0], names := {})
    people = draw_population(10).assign(alpha=0.5, decay=0.2, gamma=3)
    fit = trialwise.fit_behavior(
        trialwise.simulate_decks(people, names["Forgetful"]), names["Forgetful"]
    )
    assert fit.parameters["decay"].median() == pytest.approx(0.2, abs=0.08)
