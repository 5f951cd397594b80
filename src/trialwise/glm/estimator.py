"""nilearn's FirstLevelModel, with ARMA(1,1) noise and one model over all runs."""

from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn, Self

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage
from nilearn.glm import SimpleRegressionResults, compute_contrast, expression_to_contrast_vector
from nilearn.glm.first_level import FirstLevelModel, make_first_level_design_matrix
from nilearn.maskers import NiftiMasker

from trialwise.errors import InputError, listing, located, require
from trialwise.glm.basis import Basis
from trialwise.glm.design import NUISANCE, per_run, stack_runs
from trialwise.glm.events import check_events
from trialwise.glm.regression import Fit, Model, fit_voxels
from trialwise.glm.zscores import t_to_z
from trialwise.spaces.volumes import common_mask, describe, load_image
from trialwise.spaces.voxels import Voxels

OUTPUTS = ("z_score", "stat", "p_value", "effect_size", "effect_variance")


class ArmaFirstLevelModel(FirstLevelModel):
    """A `FirstLevelModel` with voxelwise ARMA(1,1) noise, estimated by REML as in AFNI's 3dREMLfit.

    The runs form one model, so a contrast is given once. Censored volumes keep their true lags, and runs are
    uncorrelated. Arguments are nilearn's, with its defaults, except for these:

    Parameters
    ----------
    noise_model : "arma11"; "arma11_afni" for AFNI's narrower grid and two-stage search; "ar1" or "ols".
    signal_scaling : 0 for percent of each voxel's mean in each run, or False.
    run_columns : columns of ready design matrices that each run estimates for itself, besides the confounds of
        `make_design` and those with nilearn's or fMRIPrep's names. All others are shared by name.
    n_jobs : threads; by default one for each core.

    Attributes
    ----------
    design_matrices_ : a list of one table, the retained volumes of all runs. A run's own columns are called
        `run<N>_<name>`.
    noise_ : images of the noise parameters "a" and "b" and of its standard deviation "sd".
    """

    def __init__(
        self,
        t_r: float | None = None,
        slice_time_ref: float = 0.0,
        hrf_model: Any = "glover",
        drift_model: str | None = "cosine",
        high_pass: float = 0.01,
        drift_order: int = 1,
        fir_delays: Sequence[int] | None = None,
        min_onset: float = -24,
        mask_img: Any = None,
        smoothing_fwhm: float | None = None,
        signal_scaling: int = 0,
        noise_model: str = "arma11",
        run_columns: Sequence[str] = (),
        verbose: int = 0,
        n_jobs: int = -1,
        minimize_memory: bool = True,
        subject_label: str | None = None,
    ) -> None:
        super().__init__(
            t_r=t_r,
            slice_time_ref=slice_time_ref,
            hrf_model=hrf_model,
            drift_model=drift_model,
            high_pass=high_pass,
            drift_order=drift_order,
            fir_delays=fir_delays,
            min_onset=min_onset,
            mask_img=mask_img,
            smoothing_fwhm=smoothing_fwhm,
            signal_scaling=signal_scaling,
            noise_model=noise_model,
            verbose=verbose,
            n_jobs=n_jobs,
            minimize_memory=minimize_memory,
            subject_label=subject_label,
        )
        self.run_columns = run_columns

    def fit(
        self,
        run_imgs: Any,
        events: Any = None,
        confounds: Any = None,
        sample_masks: Any = None,
        design_matrices: Any = None,
    ) -> Self:
        """Fit one model to all runs. Each argument is one run's, or a list with an item for each run."""
        require("signal_scaling", [self.signal_scaling], [0])
        self.run_imgs_ = [load_image(image, ndim=4) for image in per_run(run_imgs)]
        if design_matrices is None:
            designs = list(
                map(self._make_design, self.run_imgs_, self._each(events), self._each(confounds))
            )
        elif events is not None or confounds is not None:
            raise InputError(
                "`events` and `confounds` would be ignored beside `design_matrices`. Put them into those."
            )
        else:
            designs = [_as_table(design) for design in self._each(design_matrices)]
        self.volumes_ = list(map(_retained, self.run_imgs_, designs, self._each(sample_masks)))
        own = {
            *self.run_columns,
            *(name for design in designs for name in design.attrs.get("confounds", ())),
        }
        shared = {
            name
            for design in designs
            for name in design
            if name not in own and not NUISANCE.fullmatch(name)
        }
        design = stack_runs(
            [table.iloc[kept] for table, kept in zip(designs, self.volumes_, strict=True)], shared
        )
        self.design_matrices_ = [design]
        self.task_columns_ = [name for name in design if name in shared]
        # Weights by position mean the same in the user's designs as in ours only up to here.
        aligned = [len(set(names)) == 1 for names in zip(design, *designs, strict=False)]
        self.n_aligned_ = [*aligned, False].index(False)
        self.basis_ = Basis(design.to_numpy(), [len(kept) for kept in self.volumes_])
        mask = self._find_mask()
        with self.read_voxels(mask) as voxels:
            (fit,), usable = fit_voxels(
                [self.model_of(np.eye(design.shape[1]))], voxels, self.n_jobs
            )
        self.masker_ = NiftiMasker(
            mask, smoothing_fwhm=self.smoothing_fwhm, standardize=None, reports=False
        ).fit()
        self.n_elements_, self.fir_delays_ = voxels.count, self.fir_delays or [0]
        self._keep(
            fit,
            order=voxels.to_volume(np.arange(voxels.count))[np.asarray(mask.dataobj) > 0].astype(
                int
            ),
        )
        self.noise_ = {
            k: nib.Nifti1Image(voxels.to_volume(x * usable), mask.affine)
            for k, x in fit.noise_maps.items()
        }
        return self

    def read_voxels(self, mask: nib.Nifti1Image) -> Voxels:
        """Read the fitted runs inside a mask, smoothed and scaled as for the fit."""
        percent = self.signal_scaling is not False
        return Voxels(
            self.run_imgs_,
            self.volumes_,
            mask,
            smoothing_fwhm=self.smoothing_fwhm,
            percent=percent,
            n_jobs=self.n_jobs,
        )

    def model_of(self, contrasts: np.ndarray) -> Model:
        return Model(self.basis_, contrasts, self.volumes_, self.noise_model)

    def contrast_weights(self, contrast_def: Any) -> np.ndarray:
        """A contrast as weights (rows, design columns), from an expression or from the first columns' weights."""
        if not hasattr(self, "results_"):
            raise InputError("the model is not fitted yet. Call fit first.")
        names = list(self.design_matrices_[0].columns)
        given = per_run(contrast_def)
        if any(not np.array_equal(other, given[0]) for other in given):
            raise InputError(
                "the runs form one model: give the contrast once, and an F contrast as one 2D array."
            )
        weights = (
            self._parse(given[0], names)
            if isinstance(given[0], str)
            else np.atleast_2d(np.asarray(given[0], float))
        )
        if (
            not isinstance(given[0], str)
            and weights.shape[1] != len(names)
            and weights[:, self.n_aligned_ :].any()
        ):
            raise InputError(
                "the runs' columns differ, or are their own, at these weights. Name the columns in an expression."
            )
        weights = np.pad(weights, [(0, 0), (0, max(0, len(names) - weights.shape[1]))])
        if weights.shape[1] > len(names) or not self.basis_.estimable(weights).all():
            raise InputError(
                f"the contrast {contrast_def} cannot be estimated: its columns are empty, or are combinations of "
                "others. A constant modulator does this."
            )
        return weights

    @staticmethod
    def _parse(expression: str, names: list[str]) -> np.ndarray:
        try:
            return np.atleast_2d(expression_to_contrast_vector(expression, names))
        except ValueError:
            raise InputError(
                f"{expression!r} is no contrast of the columns {listing(names, 30)}. Check its spelling."
            ) from None

    def compute_contrast(
        self, contrast_def: Any, stat_type: str | None = None, output_type: str = "z_score"
    ) -> Any:
        """As in nilearn, but a contrast that the design cannot determine is refused."""
        require("output_type", [output_type], [*OUTPUTS, "all"])
        weights = self.contrast_weights(contrast_def)
        contrast = compute_contrast(self.labels_[0], self.results_[0], weights, stat_type)
        images = {}
        for name in OUTPUTS if output_type == "all" else [output_type]:
            by_table = name == "z_score" and contrast.stat_type == "t"
            values = (
                t_to_z(contrast.stat(), contrast.dof) if by_table else getattr(contrast, name)()
            )
            images[name] = self.masker_.inverse_transform(values)
        return images if output_type == "all" else images[output_type]

    def generate_report(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(
            "nilearn's report would describe another model. Use `trialwise run` for a report."
        )

    @property
    def predicted_(self) -> list[nib.Nifti1Image]:
        """The fitted series of all retained volumes, as a list of one image."""
        betas = np.zeros((self.design_matrices_[0].shape[1], self.n_elements_), np.float32)
        for label, result in self.results_[0].items():
            betas[:, self.labels_[0] == label] = result.theta
        return [
            self.masker_.inverse_transform(self.design_matrices_[0].to_numpy(np.float32) @ betas)
        ]

    @property
    def residuals_(self) -> list[nib.Nifti1Image]:
        """The data minus `predicted_`, not whitened. The runs are read again."""
        result = -np.asarray(self.predicted_[0].dataobj)
        with self.read_voxels(self.masker_.mask_img_) as voxels:
            series, _ = voxels.blocks(0, voxels.n_blocks)
        result[np.unravel_index(voxels.index, result.shape[:3], order="F")] += series.T
        return [nib.Nifti1Image(result, self.masker_.mask_img_.affine)]

    @property
    def r_square_(self) -> NoReturn:
        raise AttributeError(
            "R squared has no single meaning under ARMA noise. Use `residuals_` and `predicted_`."
        )

    predicted, residuals, r_square = predicted_, residuals_, r_square_  # nilearn's older names

    def _each(self, value: Any) -> list:
        values = [None] * len(self.run_imgs_) if value is None else per_run(value)
        if len(values) != len(self.run_imgs_):
            raise InputError(
                f"{len(values)} tables or masks were given for {len(self.run_imgs_)} runs. Give one a run."
            )
        return values

    def _make_design(self, image: SpatialImage, events: Any, confounds: Any) -> pd.DataFrame:
        if events is None or self.t_r is None:
            raise InputError("give `events` and `t_r`, or `design_matrices`.")
        frame_times, events = (
            (np.arange(image.shape[3]) + self.slice_time_ref) * self.t_r,
            _as_table(events),
        )
        confounds = None if confounds is None else _as_table(confounds, "confound_")
        with located(f"events of {describe(image)}"):
            check_events(events, frame_times)
            if "modulation" in events and events["modulation"].isna().any():
                raise InputError(
                    "a modulation is missing. Use make_design, which models such trials apart."
                )
        design = make_first_level_design_matrix(
            frame_times,
            events.filter(["onset", "duration", "trial_type", "modulation"]),
            self.hrf_model,
            self.drift_model,
            self.high_pass,
            self.drift_order,
            self.fir_delays or [0],
            add_regs=confounds,
            min_onset=self.min_onset,
        )
        design.attrs["confounds"] = [] if confounds is None else list(confounds.columns)
        return design.rename(columns=str)

    def _find_mask(self) -> nib.Nifti1Image:
        mask = self.mask_img
        if mask is False:
            mask = nib.Nifti1Image(
                np.ones(self.run_imgs_[0].shape[:3], np.uint8), self.run_imgs_[0].affine
            )
        if isinstance(mask, NiftiMasker):
            raise InputError(
                "a masker's own settings would be ignored. Give its `mask_img_`, and `smoothing_fwhm`."
            )
        if mask is None:
            return common_mask(self.run_imgs_, [None] * len(self.run_imgs_))
        return common_mask(self.run_imgs_[:1], [load_image(mask, ndim=3)])

    def _keep(self, fit: Fit, order: np.ndarray) -> None:
        """Store the fit as nilearn does: a label for each voxel in the masker's order, and results by label."""
        labels, results = fit.labels[order], {}
        shape = SimpleNamespace(
            Y=np.empty((fit.dof + self.basis_.rank, 0)),
            model=SimpleNamespace(df_model=self.basis_.rank),
        )
        for label in np.unique(labels):
            voxels = order[labels == label]
            estimates = {"theta": fit.effects[:, voxels], "dispersion": fit.dispersion[voxels]}
            summary = SimpleNamespace(
                **vars(shape), **estimates, cov=fit.covariances[label], nuisance=None
            )
            results[label] = SimpleRegressionResults(summary)
        self.labels_, self.results_ = [labels], [results]


def _as_table(table: Any, prefix: str = "column_") -> pd.DataFrame:
    if isinstance(table, str | Path):
        return pd.read_csv(table, sep="," if Path(table).suffix == ".csv" else "\t")
    table = table if isinstance(table, pd.DataFrame) else pd.DataFrame(table)
    return table.rename(columns=lambda name: name if isinstance(name, str) else f"{prefix}{name}")


def _retained(image: SpatialImage, design: pd.DataFrame, sample_mask: Any) -> np.ndarray:
    if len(design) != image.shape[3]:
        raise InputError(
            f"{describe(image)}: it has {image.shape[3]} volumes, its design {len(design)} rows. Match them."
        )
    every = np.arange(len(design))
    kept = every if sample_mask is None else every[np.asarray(sample_mask)]
    if len(kept) < 2 or (np.diff(kept) <= 0).any():
        raise InputError(
            "a sample mask must be true or false for each volume, or list the retained ones in order."
        )
    return kept
