"""The participant level in plain nilearn, run as `python peers.py NAME BIDS DESIGNS OUT`.

The peers are handed trialwise's finished designs, so they pay nothing for the learning model or the PPI's seed.
"""

import re
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from isal import igzip
from joblib import Parallel, delayed
from nilearn.glm import compute_contrast, expression_to_contrast_vector
from nilearn.glm.first_level import FirstLevelModel, mean_scaling, run_glm
from nilearn.maskers import NiftiMasker

STATISTICS = ("effect_size", "effect_variance", "stat", "z_score")


def load(bids, results, name):
    """Images, mask, retained volumes, and for each analysis the runs' designs and the contrasts."""
    func, ours = bids / "derivatives/fmriprep" / name / "func", results / name / "func"
    motion = pd.read_csv(next(ours.glob("*motion_timeseries.tsv")), sep="\t")
    runs = motion.loc[~motion["censored"], "run"].to_numpy()
    kept = [np.flatnonzero(~rows["censored"]) for _, rows in motion.groupby("run")]
    analyses = {}
    for path in sorted(ours.glob("*_design.tsv")):
        stacked, analysis = pd.read_csv(path, sep="\t"), re.search("desc-([^_]+)", path.name)[1]
        designs = [
            stacked[runs == run].loc[:, lambda table: table.any()] for run in np.unique(runs)
        ]
        tested = [column for column in stacked if not re.match(r"run\d|.*_missed", column)]
        analyses[analysis] = designs, ["ppi"] if "ppi" in tested else tested
    return (
        sorted(func.glob("*_bold.nii.gz")),
        next(func.glob("*_mask.nii.gz")),
        kept,
        analyses,
        motion,
    )


def with_all_rows(designs, kept, motion):
    """nilearn takes a row for every volume, and drops the censored ones itself."""
    lengths = motion.groupby("run").size()
    return [
        d.set_axis(rows).reindex(range(n), fill_value=0.0)
        for d, rows, n in zip(designs, kept, lengths, strict=True)
    ]


def documented(images, mask, kept, analyses, motion, out, kind=FirstLevelModel):
    for analysis, (designs, contrasts) in analyses.items():
        model = kind(mask_img=mask, smoothing_fwhm=6)
        model.fit(images, design_matrices=with_all_rows(designs, kept, motion), sample_masks=kept)
        for contrast in contrasts:
            maps = model.compute_contrast(contrast, output_type="all")
            for statistic in STATISTICS:
                maps[statistic].to_filename(out / f"{analysis}_{contrast}_{statistic}.nii.gz")


def documented_one(images, mask, kept, analyses, motion, out, kind=FirstLevelModel):
    documented(images, mask, kept, {"delta": analyses["delta"]}, motion, out, kind)


def arma_one(*arguments):
    """The same script with our class in place of nilearn's."""
    from trialwise import ArmaFirstLevelModel

    documented_one(*arguments, kind=ArmaFirstLevelModel)


def tuned(images, mask, kept, analyses, motion, out):
    """Smooth and mask each run once, call run_glm, and use two processes."""
    masker = NiftiMasker(mask, smoothing_fwhm=6, standardize=None).fit()

    def fit_run(run):
        y, found = mean_scaling(masker.transform(images[run], sample_mask=kept[run]))[0], {}
        for analysis, (designs, contrasts) in analyses.items():
            fit = run_glm(y, designs[run].to_numpy())
            for name in contrasts:
                found[analysis, name] = compute_contrast(
                    *fit, expression_to_contrast_vector(name, designs[run].columns)
                )
        return found

    first, *others = Parallel(n_jobs=2)(delayed(fit_run)(run) for run in range(len(images)))
    for key, contrast in first.items():
        mean = sum((other[key] for other in others), contrast) * (1 / len(images))
        for statistic in STATISTICS:
            masker.inverse_transform(getattr(mean, statistic)()).to_filename(
                out / f"{'_'.join(key)}_{statistic}.nii.gz"
            )


def inflate(images, *_):
    """Nothing but reading, in two threads."""

    def read(path):
        with igzip.open(path) as file:
            while file.read(2**22):
                pass

    Parallel(n_jobs=2, prefer="threads")(map(delayed(read), images))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    peer = globals()[sys.argv[1]]
    bids, results, out = map(Path, sys.argv[2:5])
    for name in sys.argv[5:]:
        (out / name).mkdir(parents=True, exist_ok=True)
        peer(*load(bids, results, name), out / name)
