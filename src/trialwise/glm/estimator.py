"""nilearn's FirstLevelModel, with ARMA(1,1) noise and one model over all runs."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NoReturn, Self

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.spatialimages import SpatialImage
from nilearn.glm import SimpleRegressionResults, compute_contrast, expression_to_contrast_vector
from nilearn.glm.first_level import FirstLevelModel
from nilearn.maskers import NiftiMasker

from trialwise.errors import InputError, listing, located, require
from trialwise.glm.basis import Basis
from trialwise.glm.design import as_tables, per_run
from trialwise.glm.foreign import join_designs, nilearn_design, read_any_table
from trialwise.glm.regression import Fit, Model, fit_voxels
from trialwise.glm.zscores import t_to_z
from trialwise.spaces.masks import common_mask
from trialwise.spaces.volumes import describe, load_image
from trialwise.spaces.voxels import Voxels

OUTPUTS = ("z_score", "stat", "p_value", "effect_size", "effect_variance")


class ArmaFirstLevelModel(FirstLevelModel):
    """A nilearn `FirstLevelModel` with voxelwise ARMA(1,1) noise, and one model over all runs.

    The noise is estimated by REML, as in AFNI's 3dREMLfit. The runs form one model, so a contrast
    is given once. Censored volumes keep their true lags, and runs are uncorrelated.

    Parameters
    ----------
    t_r : float, optional
        The repetition time in seconds. Needed only to fit `events`, as are the next seven.
    slice_time_ref : float, default 0.0
        When in the TR each volume was sampled, from 0 to 1.
    hrf_model : str, callable or list, default "glover"
    drift_model : {"cosine", "polynomial", None}, default "cosine"
    high_pass : float, default 0.01
    drift_order : int, default 1
    fir_delays : list of int, optional
    min_onset : float, default -24
        All as in nilearn.
    mask_img : image, path or False, optional
        The voxels to fit. False fits all, and by default a mask is computed from the runs.
    smoothing_fwhm : float, optional
        The width of the Gaussian kernel, in mm.
    signal_scaling : {0, False}, default 0
        0 scales to percent of each voxel's mean in each run.
    noise_model : {"arma11", "arma11_afni", "ar1", "ols"}, default "arma11"
        "arma11_afni" has AFNI's narrower grid and two-stage search. The last two are nilearn's.
    run_columns : list of str, optional
        Further columns of ready design matrices that each run estimates for itself. The tables of
        `make_design` list theirs in `attrs`, which pandas keeps under `assign` but drops when
        tables are joined. Columns that are not listed there are a run's own if they have the names
        that nilearn and fMRIPrep give to nuisance, and are otherwise shared by name.
    verbose : int, default 0
    n_jobs : int, default -1
        The number of threads; -1 is one for each core.
    minimize_memory : bool, default True
        Has no effect: residuals are always computed when they are asked for.
    subject_label : str, optional
        Becomes `participant_id` in `extract_betas`.

    Attributes
    ----------
    design_matrices_ : list of one DataFrame
        The retained volumes of all runs. A run's own columns are called `run<N>_<name>`.
    task_columns_ : list of str
        The columns that the runs share.
    noise_ : dict of str to image
        The noise parameters "a" and "b", and the noise's standard deviation "sd".

    References
    ----------
    Olszowy, Aston, Rua and Williams (2019). Accurate autocorrelation modeling substantially
    improves fMRI reliability. Nature Communications, 10, 1220.

    Examples
    --------
    Two simulated runs, in which every voxel rises by 2 % at each event:

    >>> import nibabel as nib
    >>> import numpy as np
    >>> import pandas as pd
    >>> from trialwise import ArmaFirstLevelModel, make_design
    >>> events = pd.DataFrame({"onset": range(10, 190, 20), "duration": 2, "trial_type": "go"})
    >>> design = make_design(events, 2.0 * np.arange(100))
    >>> noise = np.random.default_rng(0).normal(0, 0.2, (2, 5, 5, 5, 100))
    >>> runs = [nib.Nifti1Image(100 + 2 * design["go"].to_numpy() + x, np.eye(4)) for x in noise]
    >>> model = ArmaFirstLevelModel(mask_img=False).fit(runs, design_matrices=[design, design])
    >>> model.task_columns_
    ['go']
    >>> effect = model.compute_contrast("go", output_type="effect_size")
    >>> print(effect.get_fdata().mean().round(1))
    2.0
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
        """Fit one model to all runs. Each argument is one run's, or a list with one for each run.

        Parameters
        ----------
        run_imgs : 4D image or path
        events : DataFrame or path, optional
            `onset`, `duration`, `trial_type` and, optionally, `modulation`, for nilearn's own
            design. Its modulations are not centred; use `make_design` for modulators.
        confounds : DataFrame, array or path, optional
            Nuisance columns to go with `events`.
        sample_masks : array, optional
            The numbers of the retained volumes, or a flag for each volume.
        design_matrices : DataFrame or path, optional
            In place of `events` and `confounds`, with a row for every volume.

        Returns
        -------
        ArmaFirstLevelModel
            The model itself.
        """
        require("signal_scaling", [self.signal_scaling], [0])
        self.run_imgs_ = [load_image(image, ndim=4) for image in per_run(run_imgs)]
        if design_matrices is None:
            designs = self._make_designs(events, confounds)
        elif events is None and confounds is None:
            designs = [read_any_table(design) for design in self._each(design_matrices)]
        else:
            raise InputError(
                "`events` and `confounds` would be ignored beside `design_matrices`. "
                "Put them into those."
            )
        self.volumes_ = list(
            map(_retained, self.run_imgs_, designs, self._each(sample_masks), strict=True)
        )
        design, self.task_columns_ = join_designs(designs, self.volumes_, self.run_columns)
        self.design_matrices_ = [design]
        self.n_aligned_ = _count_aligned([design, *designs])
        self.basis_ = Basis(design.to_numpy(), [len(kept) for kept in self.volumes_])

        mask = self._find_mask()
        every_column = self.model_of(np.eye(design.shape[1]))
        with self.read_voxels(mask) as voxels:
            (fit,), usable = fit_voxels([every_column], voxels, self.n_jobs)
        self._store(fit, voxels, usable)
        return self

    def read_voxels(self, mask: nib.Nifti1Image) -> Voxels:
        """Read the fitted runs inside a mask, smoothed and scaled as for the fit.

        Parameters
        ----------
        mask : Nifti1Image
            On the grid of the fit.

        Returns
        -------
        Voxels
            Their series, to be used in a `with` block.
        """
        return Voxels(
            self.run_imgs_,
            self.volumes_,
            mask,
            smoothing_fwhm=self.smoothing_fwhm,
            percent=self.signal_scaling is not False,
            n_jobs=self.n_jobs,
        )

    def model_of(self, contrasts: np.ndarray) -> Model:
        """Set up the fitted design and noise model for other series.

        Parameters
        ----------
        contrasts : ndarray of shape (contrasts, design columns)

        Returns
        -------
        Model
            The regression that estimates them.
        """
        return Model(self.basis_, contrasts, self.volumes_, self.noise_model)

    def contrast_weights(self, contrast_def: Any) -> np.ndarray:
        """Turn a contrast into weights on the columns of `design_matrices_`.

        Parameters
        ----------
        contrast_def : str or array
            An expression of the columns' names, or weights for the first columns.

        Returns
        -------
        ndarray of shape (rows, design columns)
        """
        if not hasattr(self, "results_"):
            raise InputError("the model is not fitted yet. Call fit first.")
        contrast, *others = per_run(contrast_def)
        if any(not np.array_equal(other, contrast) for other in others):
            raise InputError(
                "the runs form one model: give the contrast once, and an F contrast as one 2D "
                "array."
            )
        names = list(self.design_matrices_[0].columns)
        if isinstance(contrast, str):
            weights = _expression_weights(contrast, names)
        else:
            weights = self._pad(np.atleast_2d(np.asarray(contrast, float)), len(names))
        if weights.shape[1] > len(names) or not self.basis_.estimable(weights).all():
            raise InputError(
                f"the contrast {contrast_def} cannot be estimated: its columns are empty, or are "
                "combinations of others. A constant modulator does this."
            )
        return weights

    def _pad(self, weights: np.ndarray, n_columns: int) -> np.ndarray:
        """Weights for the first columns, with zeros for the rest."""
        if weights.shape[1] != n_columns and weights[:, self.n_aligned_ :].any():
            raise InputError(
                "the runs' columns differ, or are their own, at these weights. "
                "Name the columns in an expression."
            )
        n_missing = max(0, n_columns - weights.shape[1])
        return np.pad(weights, [(0, 0), (0, n_missing)])

    def compute_contrast(
        self, contrast_def: Any, stat_type: str | None = None, output_type: str = "z_score"
    ) -> Any:
        """Map a contrast, as nilearn does. One that the design cannot determine is refused.

        Parameters
        ----------
        contrast_def : str or array
            An expression of the columns' names, or weights; several rows make an F contrast.
        stat_type : {"t", "F"}, optional
            By default, t for one row of weights.
        output_type : str, default "z_score"
            Or "stat", "p_value", "effect_size", "effect_variance" or "all".

        Returns
        -------
        Nifti1Image, or a dict of them for "all"
        """
        require("output_type", [output_type], [*OUTPUTS, "all"])
        weights = self.contrast_weights(contrast_def)
        contrast = compute_contrast(self.labels_[0], self.results_[0], weights, stat_type)

        def image(output: str) -> nib.Nifti1Image:
            if output == "z_score" and contrast.stat_type == "t":
                values = t_to_z(contrast.stat(), contrast.dof)
            else:
                values = getattr(contrast, output)()
            return self.masker_.inverse_transform(values)

        if output_type == "all":
            return {output: image(output) for output in OUTPUTS}
        return image(output_type)

    def generate_report(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Not supported. `trialwise run` writes a report.

        Parameters
        ----------
        *args, **kwargs : any
            Ignored.

        Returns
        -------
        NoReturn
            It raises NotImplementedError.
        """
        raise NotImplementedError(
            "nilearn's report would describe another model. Use `trialwise run` for a report."
        )

    @property
    def predicted_(self) -> list[nib.Nifti1Image]:
        """The fitted series of all retained volumes, as a list of one image."""
        design = self.design_matrices_[0].to_numpy(np.float32)
        betas = np.zeros((design.shape[1], self.n_elements_), np.float32)
        for label, result in self.results_[0].items():
            betas[:, self.labels_[0] == label] = result.theta
        return [self.masker_.inverse_transform(design @ betas)]

    @property
    def residuals_(self) -> list[nib.Nifti1Image]:
        """The data minus `predicted_`, not whitened. The runs are read again."""
        residuals = -np.asarray(self.predicted_[0].dataobj)
        with self.read_voxels(self.masker_.mask_img_) as voxels:
            series, _ = voxels.blocks(0, voxels.n_blocks)
        residuals[np.unravel_index(voxels.index, residuals.shape[:3], order="F")] += series.T
        return [nib.Nifti1Image(residuals, self.masker_.mask_img_.affine)]

    @property
    def r_square_(self) -> NoReturn:
        """Not supported."""
        raise AttributeError(
            "R squared has no single meaning under ARMA noise. Use `residuals_` and `predicted_`."
        )

    # nilearn's older names
    predicted = predicted_
    residuals = residuals_
    r_square = r_square_

    def _each(self, value: Any) -> list:
        """An argument of `fit` as a list with an item for each run."""
        n_runs = len(self.run_imgs_)
        values = [None] * n_runs if value is None else per_run(value)
        if len(values) != n_runs:
            raise InputError(
                f"{len(values)} tables or masks were given for {n_runs} runs. Give one a run."
            )
        return values

    def _make_designs(self, events: Any, confounds: Any) -> list[pd.DataFrame]:
        designs = []
        frame_times = []
        runs = zip(self.run_imgs_, self._each(events), self._each(confounds), strict=True)
        for image, run_events, run_confounds in runs:
            if run_events is None or self.t_r is None:
                raise InputError("give `events` and `t_r`, or `design_matrices`.")
            times = (np.arange(image.shape[3]) + self.slice_time_ref) * self.t_r
            if run_confounds is not None:
                run_confounds = read_any_table(run_confounds, "confound_")
            with located(f"events of {describe(image)}"):
                designs.append(
                    nilearn_design(self, times, read_any_table(run_events), run_confounds)
                )
            frame_times.append(times)
        return as_tables(designs, frame_times)

    def _find_mask(self) -> nib.Nifti1Image:
        mask = self.mask_img
        first = self.run_imgs_[0]
        if isinstance(mask, NiftiMasker):
            raise InputError(
                "a masker's own settings would be ignored. "
                "Give its `mask_img_`, and `smoothing_fwhm`."
            )
        if mask is None:
            return common_mask(self.run_imgs_, [None] * len(self.run_imgs_))
        if mask is False:
            mask = nib.Nifti1Image(np.ones(first.shape[:3], np.uint8), first.affine)
        return common_mask([first], [load_image(mask, ndim=3)])

    def _store(self, fit: Fit, voxels: Voxels, usable: np.ndarray) -> None:
        """Keep the fit as nilearn does: a label for each voxel, and the results by label."""
        mask = voxels.mask
        masker = NiftiMasker(
            mask, smoothing_fwhm=self.smoothing_fwhm, standardize=None, reports=False
        )
        self.masker_ = masker.fit()
        self.n_elements_ = voxels.count
        self.fir_delays_ = self.fir_delays or [0]
        numbered = voxels.to_volume(np.arange(voxels.count))
        masker_order = numbered[np.asarray(mask.dataobj) > 0].astype(int)
        labels = fit.labels[masker_order]
        self.labels_ = [labels]
        self.results_ = [
            {x: self._results(fit, x, masker_order[labels == x]) for x in np.unique(labels)}
        ]
        self.noise_ = {
            name: nib.Nifti1Image(voxels.to_volume(values * usable), mask.affine)
            for name, values in fit.noise_maps.items()
        }

    def _results(self, fit: Fit, label: int, voxels: np.ndarray) -> SimpleRegressionResults:
        """nilearn's results for the voxels that share one pair of noise parameters."""
        rank = self.basis_.rank
        summary = SimpleNamespace(
            Y=np.empty((fit.dof + rank, 0)),
            model=SimpleNamespace(df_model=rank),
            theta=fit.effects[:, voxels],
            dispersion=fit.dispersion[voxels],
            cov=fit.covariances[label],
            nuisance=None,
        )
        return SimpleRegressionResults(summary)


def _expression_weights(expression: str, names: list[str]) -> np.ndarray:
    try:
        return np.atleast_2d(expression_to_contrast_vector(expression, names))
    except ValueError:
        raise InputError(
            f"{expression!r} is no contrast of the columns {listing(names, 30)}. "
            "Check its spelling."
        ) from None


def _count_aligned(designs: Sequence[pd.DataFrame]) -> int:
    """How many first columns all designs share. Weights by position mean one thing only there."""
    count = 0
    for names in zip(*designs, strict=False):
        if len(set(names)) > 1:
            break
        count += 1
    return count


def _retained(image: SpatialImage, design: pd.DataFrame, sample_mask: Any) -> np.ndarray:
    """The numbers of the volumes that a sample mask keeps."""
    if len(design) != image.shape[3]:
        raise InputError(
            f"{describe(image)}: it has {image.shape[3]} volumes, its design {len(design)} rows. "
            "Match them."
        )
    every = np.arange(len(design))
    kept = every if sample_mask is None else every[np.asarray(sample_mask)]
    if len(kept) < 2 or (np.diff(kept) <= 0).any():
        raise InputError(
            "a sample mask must be true or false for each volume, or list the retained ones in "
            "order."
        )
    return kept
