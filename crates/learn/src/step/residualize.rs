//! Linear residualisation gives `x − d B`, where `B` is the least-squares fit of the features on an
//! intercept and the covariates. A covariate that earlier ones determine is left out.

use super::{FittedStep, On, Problems, StepError, Training, Transformer, regression};
use crate::covariates::Covariates;
use crate::target::{ANY_TARGET, Targets};
use crate::wording::{self, Wording};

settings! {
    /// Removes the effects of covariates by least squares.
    Residualize {
        /// Cohort columns, or terms such as `spline(age)` and `age:sex`. `site` is the subject's site.
        #[serde(default)]
        pub covariates: Covariates,
        #[serde(default)]
        pub on: On,
    }
}

impl Transformer for Residualize {
    fn targets(&self) -> Targets {
        ANY_TARGET
    }

    fn wording(&self) -> Wording {
        let text = match self.covariates.written() {
            [] => "centred".to_owned(),
            names => {
                format!("cleared of the effects of {} by least squares", wording::names(names))
            }
        };
        super::fitted_on(Wording::new(text), self.by, self.on)
    }

    fn fit(&self, training: &Training) -> Result<Option<FittedStep>, StepError> {
        regression::fit(training, &self.covariates, self.on, self.by.is_some(), &|_| ()).map(Some)
    }

    fn seconds(&self) -> f64 {
        1e-9
    }

    fn maps_subjects(&self) -> bool {
        true
    }

    fn terms(&self) -> Option<&Covariates> {
        Some(&self.covariates)
    }

    fn models_sites(&self) -> bool {
        regression::models_sites(&self.covariates, self.by)
    }

    fn reads_labels(&self) -> bool {
        self.on == On::Controls
    }

    fn problems(&self) -> Problems {
        if self.covariates.is_empty() && self.by.is_none() {
            let remedy = r#"name the columns to remove, as in covariates = ["age", "sex"]"#;
            return vec![("covariates", remedy.to_owned())];
        }
        Vec::new()
    }
}
