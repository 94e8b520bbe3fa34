//! ComBat against neuroHarmonize on 1,078 real people at 23 sites.

use std::collections::BTreeMap;

use ndarray::Array2;
use orchestrator_learn::pipeline;
use orchestrator_learn::subjects::{Categories, Covariate, Rows, Subjects};
use orchestrator_tables::Table;

use crate::sandbox::{real_data, repository};

#[test]
#[cfg_attr(not(real_data), ignore = "needs ORCHESTRATOR_TEST_DATA")]
fn combat_matches_neuroharmonize_on_fcon1000() {
    let text = std::fs::read_to_string(repository("tests/reference/combat_fcon1000.json")).unwrap();
    let expected: BTreeMap<String, [f64; 6]> = serde_json::from_str(&text).unwrap();
    let table = Table::read(&real_data("fcon1000/fcon1000.csv")).unwrap();
    let numbers = |name: &str| -> Vec<f64> {
        let column = table.column(name).unwrap();
        table.rows().map(|row| row.number(column).unwrap().unwrap()).collect()
    };
    let columns: Vec<_> = expected.keys().map(|name| numbers(name)).collect();
    let features =
        Array2::from_shape_fn((table.len(), columns.len()), |(row, column)| columns[column][row]);
    let site = table.column("site").unwrap();
    let subjects = Subjects {
        sites: Categories::of(table.rows().map(|row| row.text(site).to_owned())),
        covariates: ["age", "sex"]
            .map(|name| (name.to_owned(), Covariate::Numeric(numbers(name))))
            .into(),
    };
    let (train, held) = (0..table.len()).partition(|row| row % 5 != 4);
    let rows = Rows { train, held, unseen: Vec::new() };
    let step =
        serde_json::from_str(r#"{ "kind": "combat", "covariates": ["age", "sex"] }"#).unwrap();
    let found = pipeline::features(&[step], &features, &subjects, &rows, &[]).unwrap();

    // Sums over hundreds of subjects are held to the tolerance of a single value.
    for (values, (name, expected)) in found.columns().into_iter().zip(&expected) {
        let mut sums = [0.0; 6];
        for (value, row) in values.iter().zip(rows.all()) {
            let terms = [*value, if row % 2 == 0 { *value } else { -value }, value * value];
            let own = sums.iter_mut().skip(if row % 5 == 4 { 3 } else { 0 });
            own.zip(terms).for_each(|(sum, term)| *sum += term);
        }
        for (sum, expected) in sums.iter().zip(expected) {
            assert!((sum - expected).abs() < 1e-4, "{name}: {sum} is not {expected}");
        }
    }
}
