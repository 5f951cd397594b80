"""The participant level in plain nilearn.

    python benchmarks/peers.py PEER BIDS RESULTS OUT PARTICIPANT...

The peers are handed the finished designs in trialwise's RESULTS, so they pay nothing for the
learning model or the PPI's seed.
"""

import re
import sys
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from isal import igzip
from joblib import Parallel, delayed
from nilearn.glm import compute_contrast, expression_to_contrast_vector
from nilearn.glm.first_level import FirstLevelModel, mean_scaling, run_glm
from nilearn.maskers import NiftiMasker

STATISTICS = ("effect_size", "effect_variance", "stat", "z_score")
SMOOTHING_FWHM = 6


class Analysis(NamedTuple):
    designs: list[pd.DataFrame]  # for each run, of its retained volumes
    contrasts: list[str]


class Participant(NamedTuple):
    images: list[Path]
    mask: Path
    n_volumes: list[int]  # in each run
    kept: list[np.ndarray]  # the numbers of each run's retained volumes
    analyses: dict[str, Analysis]


def load(bids, results, name):
    preprocessed = bids / "derivatives/fmriprep" / name / "func"
    ours = results / name / "func"
    motion = pd.read_csv(next(ours.glob("*motion_timeseries.tsv")), sep="\t")
    is_kept = [~run["censored"] for _, run in motion.groupby("run")]
    run_of_row = motion.loc[~motion["censored"], "run"].to_numpy()
    analyses = {}
    for path in sorted(ours.glob("*_design.tsv")):
        analysis = re.search("desc-([^_]+)", path.name)[1]
        analyses[analysis] = read_analysis(path, run_of_row)
    return Participant(
        images=sorted(preprocessed.glob("*_bold.nii.gz")),
        mask=next(preprocessed.glob("*_mask.nii.gz")),
        n_volumes=[len(run) for run in is_kept],
        kept=[np.flatnonzero(run) for run in is_kept],
        analyses=analyses,
    )


def read_analysis(path, run_of_row):
    """Split a design into its runs, and pick the columns of which trialwise writes maps."""
    stacked = pd.read_csv(path, sep="\t")
    designs = [rows.loc[:, rows.any()] for _, rows in stacked.groupby(run_of_row)]
    if "ppi" in stacked:
        return Analysis(designs, ["ppi"])
    return Analysis(designs, [name for name in stacked if not re.match(r"run\d|.*_missed", name)])


def with_all_rows(designs, participant):
    """nilearn takes a row for every volume, and drops the censored ones itself."""
    runs = zip(designs, participant.kept, participant.n_volumes, strict=True)
    return [design.set_axis(kept).reindex(range(n), fill_value=0.0) for design, kept, n in runs]


def documented(participant, out, estimator=FirstLevelModel):
    """One model for each analysis, as nilearn's examples do it."""
    for name, analysis in participant.analyses.items():
        model = estimator(mask_img=participant.mask, smoothing_fwhm=SMOOTHING_FWHM)
        designs = with_all_rows(analysis.designs, participant)
        model.fit(participant.images, design_matrices=designs, sample_masks=participant.kept)
        for contrast in analysis.contrasts:
            maps = model.compute_contrast(contrast, output_type="all")
            for statistic in STATISTICS:
                maps[statistic].to_filename(out / f"{name}_{contrast}_{statistic}.nii.gz")


def documented_one(participant, out, estimator=FirstLevelModel):
    """The same, for one design."""
    one_design = participant._replace(analyses={"delta": participant.analyses["delta"]})
    documented(one_design, out, estimator)


def arma_one(participant, out):
    """The same script with our class in place of nilearn's."""
    from trialwise import ArmaFirstLevelModel

    documented_one(participant, out, ArmaFirstLevelModel)


def tuned(participant, out):
    """Smooth and mask each run once, call run_glm, and use two processes."""
    masker = NiftiMasker(participant.mask, smoothing_fwhm=SMOOTHING_FWHM, standardize=None).fit()
    n_runs = len(participant.images)

    def fit_run(run):
        series = masker.transform(participant.images[run], sample_mask=participant.kept[run])
        y, _ = mean_scaling(series)
        found = {}
        for name, analysis in participant.analyses.items():
            design = analysis.designs[run]
            labels, results = run_glm(y, design.to_numpy())
            for contrast in analysis.contrasts:
                weights = expression_to_contrast_vector(contrast, design.columns)
                found[f"{name}_{contrast}"] = compute_contrast(labels, results, weights)
        return found

    first, *others = Parallel(n_jobs=2)(delayed(fit_run)(run) for run in range(n_runs))
    for stem, contrast in first.items():
        mean = sum((other[stem] for other in others), contrast) * (1 / n_runs)
        for statistic in STATISTICS:
            image = masker.inverse_transform(getattr(mean, statistic)())
            image.to_filename(out / f"{stem}_{statistic}.nii.gz")


def inflate(participant, out):
    """Nothing but reading, in two threads."""

    def read(path):
        with igzip.open(path) as file:
            while file.read(2**22):
                pass

    Parallel(n_jobs=2, prefer="threads")(map(delayed(read), participant.images))


PEERS = {peer.__name__: peer for peer in (documented, documented_one, arma_one, tuned, inflate)}


def main(peer, bids, results, out, *names):
    warnings.simplefilter("ignore")
    for name in names:
        folder = Path(out) / name
        folder.mkdir(parents=True, exist_ok=True)
        PEERS[peer](load(Path(bids), Path(results), name), folder)


if __name__ == "__main__":
    main(*sys.argv[1:])
