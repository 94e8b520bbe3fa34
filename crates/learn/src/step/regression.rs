//! This module removes what covariates explain. Everyone gets `x − d B`, where `d` holds the
//! subject's terms and `B = W X` is a weighted sum of training subjects' features.
//!
//! Both products combine rows, so the same code transforms a tile of features and a Gram matrix.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, s};

use super::basis::{self, CovariateBasis};
use super::{
    Batch, By, FittedStep, On, Parameters, RESIDUE, SITE, StepError, StepRule, Training, Transform,
};
use crate::covariates::Covariates;
use crate::linalg;
use crate::tile::update;

/// Terms span about one unit, so one whose sum of squares adds less than this is redundant.
pub(super) const COLLINEAR: f64 = 1e-9;

/// The parameters are each part's intercept and slopes, in turn.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Regression {
    pub parts: Vec<SiteRegression>,
    /// This says whether some subject's features follow from the parameters.
    pub discloses: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SiteRegression {
    /// The last part has no site, and serves every site that has no part of its own.
    pub site: Option<String>,
    pub basis: CovariateBasis,
}

/// These are the subjects of one part, before its slopes are solved.
pub(super) struct LeastSquares<'a> {
    /// These are positions among the training subjects.
    pub positions: &'a [usize],
    /// These are indices into `positions`. Slopes are estimated within these groups.
    pub groups: &'a [Vec<usize>],
    /// The axes are terms and `positions`.
    pub terms: Array2<f64>,
    pub basis: CovariateBasis,
    /// These are the ridge penalty of each term.
    pub penalties: Vec<f64>,
}

/// This is a sparse matrix of parameters × subjects. Subjects come in order of site, so blocks are
/// few.
#[derive(Default)]
pub(crate) struct Blocks {
    blocks: Vec<Block>,
    parameters: usize,
}

struct Block {
    parameters: Range<usize>,
    subjects: Range<usize>,
    entries: Array2<f64>,
}

pub(super) fn models_sites(covariates: &Covariates, by: Option<By>) -> bool {
    by.is_some() || covariates.columns().iter().any(|name| name == SITE)
}

/// Fits one regression, or one for each site. `refine` may add terms and penalties to each.
pub(super) fn fit(
    training: &Training,
    covariates: &Covariates,
    on: On,
    by_site: bool,
    refine: &dyn Fn(&mut LeastSquares),
) -> Result<FittedStep, StepError> {
    let fitting = training.fitting(on);
    let (mut regression, mut weights) = (Regression::default(), Blocks::default());
    let mut add = |site: Option<&str>, positions: &[usize], groups: &[Vec<usize>]| {
        let mut problem = LeastSquares::new(training, covariates, positions, groups)?;
        refine(&mut problem);
        regression.add(site, problem, &mut weights);
        Ok::<_, StepError>(())
    };
    if by_site {
        let sites = training.by_site(&fitting);
        for (site, positions) in &sites {
            add(Some(site), positions, &[(0..positions.len()).collect()])?;
        }
        if training.serves_more_than(sites.len()) {
            add(None, &fitting, &training.site_groups(&fitting))?;
        }
    } else {
        add(None, &fitting, &[(0..fitting.len()).collect()])?;
    }
    let parameters = Parameters::estimated(move |train| weights.times(train));
    Ok(FittedStep { rule: StepRule::Regression(regression), parameters })
}

impl<'a> LeastSquares<'a> {
    pub fn new(
        training: &Training,
        covariates: &Covariates,
        positions: &'a [usize],
        groups: &'a [Vec<usize>],
    ) -> Result<Self, StepError> {
        let rows: Vec<usize> = positions.iter().map(|&position| training.rows[position]).collect();
        let basis = CovariateBasis::fit(covariates, training.subjects, &rows)?;
        let terms = basis.terms(training.subjects, &rows)?;
        Ok(Self { positions, groups, penalties: vec![0.0; terms.nrows()], terms, basis })
    }
}

impl Regression {
    pub(super) fn size(&self) -> usize {
        self.parts.iter().map(|part| 1 + part.basis.size()).sum()
    }

    /// Solves a part, and appends to `weights` what turns training features into its parameters.
    pub(super) fn add(&mut self, site: Option<&str>, problem: LeastSquares, weights: &mut Blocks) {
        let LeastSquares { positions, groups, mut terms, basis, penalties } = problem;
        basis::centre(&mut terms, groups);
        let mut inverse = linalg::product(terms.view(), terms.t());
        inverse.diag_mut().iter_mut().zip(penalties).for_each(|(x, penalty)| *x += penalty);
        linalg::invert(&mut inverse, COLLINEAR);
        let mut slopes = linalg::product(inverse.view(), terms.view());
        // Nearly collinear terms magnify rounding, through which a feature's mean would reach its slopes.
        basis::centre(&mut slopes, groups);
        let leverages = (&slopes * &terms).sum_axis(Axis(0)) + (positions.len() as f64).recip();
        self.discloses |=
            terms.nrows() + 1 >= positions.len() || leverages.iter().any(|&h| h > 0.999);
        let solved = basis::with_constant((positions.len() as f64).recip(), &slopes);

        let subjects = positions[0]..positions[positions.len() - 1] + 1;
        let mut entries = Array2::zeros((solved.nrows(), subjects.len()));
        for (mut out, row) in entries.rows_mut().into_iter().zip(solved.rows()) {
            positions.iter().zip(row).for_each(|(at, &weight)| out[at - subjects.start] = weight);
        }
        let parameters = weights.parameters..weights.parameters + solved.nrows();
        weights.parameters = parameters.end;
        weights.blocks.push(Block { parameters, subjects, entries });
        self.parts.push(SiteRegression { site: site.map(str::to_owned), basis });
    }

    /// Returns the batch's terms.
    pub(super) fn adapt(&self, batch: &Batch) -> Result<Blocks, StepError> {
        let own = batch.find_sites(self.parts.iter().filter_map(|part| part.site.as_deref()));
        let parts: Vec<usize> = own.iter().map(|own| own.unwrap_or(self.parts.len() - 1)).collect();
        let mut starts = vec![0];
        for part in &self.parts {
            starts.push(starts[starts.len() - 1] + 1 + part.basis.size());
        }
        let mut design = Blocks { blocks: Vec::new(), parameters: starts[self.parts.len()] };
        let mut first = 0;
        for run in parts.chunk_by(|a, b| a == b) {
            let (part, subjects) = (run[0], first..first + run.len());
            let rows = &batch.rows[subjects.clone()];
            let terms = self.parts[part].basis.terms(batch.subjects, rows)?;
            first = subjects.end;
            let entries = basis::with_constant(1.0, &terms);
            design.blocks.push(Block {
                parameters: starts[part]..starts[part + 1],
                subjects,
                entries,
            });
        }
        Ok(design)
    }
}

impl Blocks {
    pub fn parameters(&self) -> usize {
        self.parameters
    }

    /// This matrix times subjects × columns.
    pub fn times(&self, tile: ArrayView2<f64>) -> Array2<f64> {
        let mut out = Array2::zeros((self.parameters, tile.ncols()));
        for Block { parameters, subjects, entries } in &self.blocks {
            let part = out.slice_mut(s![parameters.clone(), ..]);
            linalg::add_product_to(part, 1.0, entries.view(), tile.slice(s![subjects.clone(), ..]));
        }
        out
    }

    /// Adds `scale` times what these terms and `coefficients` predict.
    pub fn add_fitted(
        &self,
        scale: f64,
        coefficients: ArrayView2<f64>,
        mut tile: ArrayViewMut2<f64>,
    ) {
        for Block { parameters, subjects, entries } in &self.blocks {
            let part = tile.slice_mut(s![subjects.clone(), ..]);
            let coefficients = coefficients.slice(s![parameters.clone(), ..]);
            linalg::add_product_to(part, scale, entries.t(), coefficients);
        }
    }

    /// With `D` as the subjects' terms, subtracts `D · rows + columns · Dᵀ` from the lower triangle
    /// of `kernel`. The upper triangle is spoiled.
    pub fn subtract_from_lower(
        &self,
        rows: ArrayView2<f64>,
        columns: ArrayView2<f64>,
        kernel: &mut Array2<f64>,
    ) {
        /// Fewer subjects to a product would spare more of the upper triangle, but run slower.
        const SUBJECTS: usize = 96;
        for Block { parameters, subjects, entries } in &self.blocks {
            let parts = entries.axis_chunks_iter(Axis(1), SUBJECTS);
            for (first, terms) in subjects.clone().step_by(SUBJECTS).zip(parts) {
                let end = first + terms.ncols();
                let (beside, own) = (s![first..end, ..end], s![parameters.clone(), ..end]);
                linalg::add_product_to(kernel.slice_mut(beside), -1.0, terms.t(), rows.slice(own));
                let (below, own) = (s![first.., first..end], s![first.., parameters.clone()]);
                linalg::add_product_to(kernel.slice_mut(below), -1.0, columns.slice(own), terms);
            }
        }
    }
}

impl Transform for Blocks {
    fn design(&self) -> Option<&Blocks> {
        Some(self)
    }

    fn apply(
        &self,
        coefficients: ArrayView2<f64>,
        columns: Range<usize>,
        tile: ArrayViewMut2<f64>,
    ) -> usize {
        self.add_fitted(-1.0, coefficients, tile);
        columns.len()
    }

    /// A feature that the covariates explain entirely must end at zero, or a later step would scale
    /// its rounding errors up.
    fn finish(&self, coefficients: ArrayView2<f64>, mut tile: ArrayViewMut2<f64>) {
        let floors = floors(coefficients);
        for row in tile.rows_mut() {
            update(
                row,
                floors.view(),
                floors.view(),
                |x, floor, _| if x.abs() <= floor { 0.0 } else { x },
            );
        }
    }
}

/// Returns, for each feature, the size below which a residual is rounding error.
pub(super) fn floors(coefficients: ArrayView2<f64>) -> Array1<f64> {
    let mut floors = Array1::<f64>::zeros(coefficients.ncols());
    for row in coefficients.rows() {
        floors.zip_mut_with(&row, |floor, x| *floor = floor.max(RESIDUE * x.abs()));
    }
    floors
}
