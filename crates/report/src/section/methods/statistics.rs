//! How scores and effects were estimated and tested, and where each method was published.

use itertools::Itertools;

use crate::effects::{Effects, Test, patterns};
use crate::evaluation::Evaluation;
use crate::page::Page;
use crate::results::Results;
use crate::target::Target;
use crate::text::{listed, names, thousands};

const WILSON: &str = "Wilson EB (1927). Probable inference, the law of succession, and statistical inference. Journal of the American Statistical Association 22, 209–212.";
const DELONG: &str = "DeLong ER, DeLong DM, Clarke-Pearson DL (1988). Comparing the areas under two or more correlated receiver operating characteristic curves: a nonparametric approach. Biometrics 44, 837–845.";
const HANLEY: &str = "Hanley JA, McNeil BJ (1982). The meaning and use of the area under a receiver operating characteristic (ROC) curve. Radiology 143, 29–36.";
const SIDAK: &str = "Šidák Z (1967). Rectangular confidence regions for the means of multivariate normal distributions. Journal of the American Statistical Association 62, 626–633.";
const POSTERIOR: &str = "Brodersen KH, Ong CS, Stephan KE, Buhmann JM (2010). The balanced accuracy and its posterior distribution. International Conference on Pattern Recognition, 3121–3124.";
const COVARIANCE_MEASURE: &str = "Shah RD, Peters J (2020). The hardness of conditional independence testing and the generalised covariance measure. Annals of Statistics 48, 1514–1538.";
const OVERLAP: &str = "Li F, Morgan KL, Zaslavsky AM (2018). Balancing covariates via propensity score weighting. Journal of the American Statistical Association 113, 390–400.";
const PERMUTATION: &str = "Phipson B, Smyth GK (2010). Permutation p-values should never be zero: calculating exact p-values when permutations are randomly drawn. Statistical Applications in Genetics and Molecular Biology 9, Article 39.";
const MAXIMUM: &str = "Nichols TE, Holmes AP (2002). Nonparametric permutation tests for functional neuroimaging: a primer with examples. Human Brain Mapping 15, 1–25.";
const PATTERN: &str = "Haufe S, Meinecke F, Görgen K, et al. (2014). On the interpretation of weight vectors of linear models in multivariate neuroimaging. NeuroImage 87, 96–110.";
const EFFECT_SIZE: &str = "Nakagawa S, Cuthill IC (2007). Effect size, confidence interval and statistical significance: a practical guide for biologists. Biological Reviews 82, 591–605.";
const FREEDMAN_LANE: &str = "Winkler AM, Ridgway GR, Webster MA, Smith SM, Nichols TE (2014). Permutation inference for the general linear model. NeuroImage 92, 381–397.";
const TFCE: &str = "Smith SM, Nichols TE (2009). Threshold-free cluster enhancement: addressing problems of smoothing, threshold dependence and localisation in cluster inference. NeuroImage 44, 83–98.";
const NETWORK: &str = "Zalesky A, Fornito A, Bullmore ET (2010). Network-based statistic: identifying differences in brain networks. NeuroImage 53, 1197–1207.";
const FDR: &str = "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful approach to multiple testing. Journal of the Royal Statistical Society B 57, 289–300.";
const HOLM: &str = "Holm S (1979). A simple sequentially rejective multiple test procedure. Scandinavian Journal of Statistics 6, 65–70.";
const REML: &str = "Viechtbauer W (2005). Bias and efficiency of meta-analytic variance estimators in the random-effects model. Journal of Educational and Behavioral Statistics 30, 261–293.";
const KNAPP_HARTUNG: &str = "Knapp G, Hartung J (2003). Improved tests for a random effects meta-regression with a single covariate. Statistics in Medicine 22, 2693–2710.";
const HETEROGENEITY: &str = "Higgins JPT, Thompson SG (2002). Quantifying heterogeneity in a meta-analysis. Statistics in Medicine 21, 1539–1558.";

pub fn site_weights(evaluation: &Evaluation) -> String {
    if !evaluation.has_sites() {
        return String::new();
    }
    let weights = match (evaluation.weighs_sites, &evaluation.target) {
        (false, _) => "all sites counted alike",
        (true, Target::TwoClasses { .. }) => {
            "a site with n₁ cases and n₀ controls weighed n₁n₀ / (n₁ + n₀)"
        }
        (true, _) => "a larger site weighed more",
    };
    format!("Scores{} are means over sites, in which {weights}.", evaluation.target.except_pooled())
}

pub fn of_scores(page: &mut Page, results: &Results, evaluation: &Evaluation) -> String {
    let has_two_classes = matches!(evaluation.target, Target::TwoClasses { .. });
    let mut said = vec![site_weights(evaluation)];
    let from_aggregates = results.run["evaluations"][evaluation.name]["from_aggregates"] == true;
    if has_two_classes && !results.metrics.is_empty() {
        let wilson = page.cite([WILSON]);
        let source = match from_aggregates {
            true => format!(
                "each site's counts (the formula of Hanley and McNeil{} for AUC)",
                page.cite([HANLEY])
            ),
            false => format!(
                "one observation for each person (placement values{} for AUC)",
                page.cite([DELONG])
            ),
        };
        said.push(format!(
            "Intervals are 95% Wilson intervals{wilson} at an effective sample size, from {source}; under \
             cross-validation the variance was doubled, since people train each other's models."
        ));
    }
    match evaluation.target {
        Target::TwoClasses { .. } => {}
        Target::Classes(_) => said.push(format!(
            "Balanced accuracy is the mean recall, and AUC the mean of each class against the rest. Intervals are \
             95% Wilson intervals{} at an effective sample size; under cross-validation the variance was doubled, \
             since people train each other's models.",
            page.cite([WILSON])
        )),
        Target::Number(_) => {
            let source = match from_aggregates {
                true => "each site's scores and size, taking its errors to be normal",
                false => "the jackknife within sites",
            };
            said.push(format!(
                "R² pools the sums of squares within sites. Intervals are 95%, from {source}; under \
                 cross-validation the variance was doubled, since people train each other's models."
            ));
        }
    }
    if evaluation.leader_row(&results.gap).is_some() {
        said.push(
            "Each gap was measured from the regression, within sites, of the training subjects' out-of-fold \
             estimates on their observed values. Groups were compared by a regression of the gap on group, site, \
             and natural cubic splines of the observed value and the confounds, with robust standard errors."
                .to_owned(),
        );
    }
    if evaluation.leader_row(&results.null).is_some() {
        said.push(format!(
            "A p-value is (b + 1) / (m + 1) for b of m permutations that scored as well{}.",
            page.cite([PERMUTATION])
        ));
    }
    if evaluation.leader_was_picked()
        && evaluation.leader().headline.interval("simultaneous").is_some()
    {
        let mut allowance =
            format!("the best model's interval is simultaneous{}", page.cite([SIDAK]));
        if evaluation.p_value(evaluation.leader()).is_some() {
            allowance += &format!(
                ", and its p-value is taken from the best score of each permutation{}",
                page.cite([MAXIMUM])
            );
        }
        said.push(format!("As no model was named in advance, {allowance}."));
    }
    if evaluation.leader_row(&results.beyond_confounds).is_some() {
        said.push(format!(
            "The test beyond the confounds is the generalised covariance measure{}, one-sided, after \
             regressing the target and the out-of-fold prediction on site and on natural cubic splines \
             of the confounds.",
            page.cite([COVARIANCE_MEASURE]),
        ));
        if has_two_classes {
            said.push(format!(
                "The classes were balanced by overlap weights{} from the same terms.",
                page.cite([OVERLAP])
            ));
        }
    }
    if let Some(pattern) = patterns(results, evaluation).first()
        && evaluation.beats_chance(evaluation.leader()) != Some(false)
    {
        said.push(format!(
            "A model's pattern{} is each feature's correlation with its decision value, once it is \
             refitted on everyone. It was tested against the largest correlation of each of {} refits \
             on targets that were permuted within sites.",
            page.cite([PATTERN]),
            thousands(pattern.map.permutations),
        ));
    }
    said.join(" ")
}

pub fn of_supplement(page: &mut Page, results: &Results, shows_patterns: bool) -> String {
    let mut said = Vec::new();
    if !results.confusion.is_empty() {
        said.push(format!(
            "Pr(≤ 0.5) is taken from the posterior of balanced accuracy{}.",
            page.cite([POSTERIOR])
        ));
    }
    if shows_patterns {
        said.push(format!(
            "Linear weights were carried back through the steps, and turned into patterns{}.",
            page.cite([PATTERN])
        ));
    }
    said.join(" ")
}

pub fn of_effects(page: &mut Page, all: &[Effects]) -> String {
    if all.is_empty() {
        return String::new();
    }
    // Names the analyses that share a setting, unless all do.
    let by_setting = |setting: &mut dyn FnMut(&Effects) -> String| {
        let mut alike = indexmap::IndexMap::<String, Vec<&str>>::new();
        all.iter().for_each(|own| alike.entry(setting(own)).or_default().push(own.name));
        let is_shared = alike.len() == 1;
        let each = alike.into_iter();
        each.map(
            |(words, own)| if is_shared { words } else { format!("{words} in {}", names(own)) },
        )
        .join("; and ")
    };
    let terms = by_setting(&mut |own| {
        let target = match own.target {
            Target::Number(column) => format!("`{column}`"),
            _ => "class".to_owned(),
        };
        let covariates = own.covariates.iter().map(|name| format!("`{name}`"));
        let site = (own.sites > 1 && own.map.test != Test::Holm).then(|| "site".to_owned());
        listed([target].into_iter().chain(site).chain(covariates))
    });
    let mut said = vec![format!(
        "Each feature was regressed on {terms}, in the people who had it, and t was converted to Cohen's d{}.",
        page.cite([EFFECT_SIZE])
    )];
    if all.iter().any(|own| matches!(own.target, Target::Number(_))) {
        said.push(
            "For a number, d is 2r / √(1 − r²), where r is the partial correlation.".to_owned(),
        );
    }
    let has_joint_fit = all.iter().any(|own| own.sites > 1 && own.map.test != Test::Holm);
    let also = if has_joint_fit { "also " } else { "" };
    if has_joint_fit {
        said.push(
            "The interval of d and the uncorrected p-value allow each site its own variance."
                .to_owned(),
        );
    }
    if all.iter().any(|own| own.sites > 1) {
        said.push(format!(
            "Each site was {also}fitted alone, and the sites' estimates were pooled by random effects \
             with restricted maximum likelihood{}. The pooled interval is the wider of Wald's and that of Knapp and \
             Hartung{}, and I² is the share of the variance that lies between sites{}.",
            page.cite([REML]),
            page.cite([KNAPP_HARTUNG]),
            page.cite([HETEROGENEITY])
        ));
    }
    if all.iter().any(|own| own.sites > 1 && own.map.test == Test::Holm) {
        said.push(
            "Where sites shared only aggregates, the p-values are Wald's, so a feature can pass although \
             its pooled interval holds 0."
                .to_owned(),
        );
    }
    let permutations =
        all.iter().map(|own| own.map.permutations).filter(|&count| count > 0).unique();
    let permutations = permutations.map(thousands).join(" or ");
    if !permutations.is_empty() {
        said.push(format!(
            "Residuals were permuted {permutations} times{}, by the method of Freedman and Lane{}.",
            if all.iter().any(|own| own.sites > 1) { " within sites" } else { "" },
            page.cite([FREEDMAN_LANE])
        ));
    }
    let tests = by_setting(&mut |own| match own.map.test {
        Test::MaxT => format!("the family-wise error by the largest |t|{}", page.cite([MAXIMUM])),
        Test::Tfce => format!(
            "the family-wise error by threshold-free cluster enhancement{}",
            page.cite([TFCE])
        ),
        Test::Nbs => format!(
            "the family-wise error by the network-based statistic{} at |t| > {}",
            page.cite([NETWORK]),
            own.threshold.unwrap_or_default()
        ),
        Test::Holm => format!(
            "the family-wise error of the pooled estimates by Holm's method{}",
            page.cite([HOLM])
        ),
        Test::Fdr => format!("the false discovery rate{}", page.cite([FDR])),
    });
    said.push(format!("Two-sided tests controlled, at 5%, {tests}."));
    said.join(" ")
}
