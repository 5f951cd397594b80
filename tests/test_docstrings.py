"""Every public name has a numpydoc docstring, and its examples run."""

import doctest
import inspect
import re

import matplotlib.pyplot as plt
import pytest

import trialwise

EXPORTED = {name: getattr(trialwise, name) for name in trialwise.__all__}
METHODS = {
    f"{owner}.{name}": method
    for owner, exported in EXPORTED.items()
    if inspect.isclass(exported)
    for name, method in inspect.getmembers(exported, inspect.isroutine)
    if not name.startswith("_") and getattr(method, "__module__", "").startswith("trialwise")
}
PUBLIC = EXPORTED | METHODS


def sections_of(public):
    """A docstring's sections by title, with the summary under "Summary"."""
    summary, *parts = re.split(r"^(\w[\w ]*)\n-{3,}$", inspect.getdoc(public) or "", flags=re.M)
    return {"Summary": summary, **dict(zip(parts[::2], parts[1::2], strict=True))}


def typed_names(section):
    """The names that a section lists as `name : type` or `one, other : type`."""
    entries = re.findall(r"^(\S.*?) : \S", section, flags=re.M)
    return {name.strip(" *\\") for entry in entries for name in entry.split(",")}


def arguments_of(public):
    if inspect.isclass(public) and issubclass(public, Exception):
        return set()
    return set(inspect.signature(public).parameters) - {"self"}


@pytest.mark.parametrize("name", PUBLIC)
def test_parameters_are_those_of_the_signature(name):
    sections = sections_of(PUBLIC[name])
    assert sections["Summary"].strip()
    assert typed_names(sections.get("Parameters", "")) == arguments_of(PUBLIC[name])


@pytest.mark.parametrize("name", [name for name in PUBLIC if inspect.isroutine(PUBLIC[name])])
def test_what_is_returned_is_described(name):
    returns_nothing = inspect.signature(PUBLIC[name]).return_annotation in (None, "None")
    assert returns_nothing or sections_of(PUBLIC[name]).get("Returns", "").strip()


@pytest.mark.parametrize("name", EXPORTED)
def test_examples_run(name, tmp_path, monkeypatch):
    """The examples of a class include those of its methods."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("trialwise.simulate.power.LEAST_POOL", 0)  # which saves most of the time
    plt.switch_backend("agg")
    examples = doctest.DocTestParser().get_examples(sections_of(EXPORTED[name]).get("Examples", ""))
    assert any(example.want for example in examples), "no example shows a result"
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for test in doctest.DocTestFinder().find(EXPORTED[name], globs={}):
        runner.run(test)
    plt.close("all")
    assert runner.failures == 0
