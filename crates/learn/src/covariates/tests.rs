use itertools::Itertools;

use super::{Covariates, Undefined};
use crate::subjects::{Categories, Covariate, Subjects};

fn covariates(text: &str) -> Covariates {
    vec![text.to_owned()].into()
}

#[test]
fn formulas_give_their_terms_and_columns() {
    for (text, terms, columns) in [
        ("age", "age", "age"),
        (" spline( age ) ", "spline(age)", "age"),
        ("spline(age, 4)", "spline(age, df = 4)", "age"),
        ("spline(age,knots=[8, 20.5,60])", "spline(age, knots = [8, 20.5, 60])", "age"),
        ("age ** 2", "age^2", "age"),
        ("I(age^2)", "age^2", "age"),
        ("icv^(1/2)", "icv^0.5", "icv"),
        ("I(age * icv)", "age:icv", "age|icv"),
        ("age^2:sex", "age^2:sex", "age|sex"),
        ("spline(age)*sex", "spline(age)|sex|spline(age):sex", "age|sex"),
        ("a*b:c", "a|b:c|a:b:c", "a|b|c"),
        ("log(ICV (mm^3))", "log(ICV (mm^3))", "ICV (mm^3)"),
        ("Age (years)^2", "Age (years)^2", "Age (years)"),
        ("dose(mg)", "dose(mg)", "dose(mg)"),
        ("weight, kg", "`weight, kg`", "weight, kg"),
        ("`Measure:volume`:größe", "`Measure:volume`:größe", "Measure:volume|größe"),
    ] {
        let read = covariates(text);
        assert_eq!(read.problems().next(), None);
        assert_eq!(read.terms().iter().join("|"), terms);
        assert_eq!(read.columns().join("|"), columns);
        let again = Covariates::from(read.terms().iter().map(ToString::to_string).collect_vec());
        assert_eq!(again.terms(), read.terms());
    }
}

#[test]
fn what_cannot_be_read_gets_a_remedy() {
    for (text, remedy) in [
        ("s(age)", "spline(age)"),
        ("poly(age, 2)", "age^2"),
        ("factor(sex)", "categorical"),
        ("spline(age", "parenthesis"),
        ("spline(age) + sex", "own entry"),
        ("spline(age, df = 1)", "from 2 to 29"),
        ("spline(age, knots = [3, 2, 9])", "rising"),
        ("spline(age, k = 5)", "df = 4"),
        ("spline(log(age))", "no other term"),
        ("log(age)^2", "no other term"),
        ("age^two", "exponent"),
        ("age^(1/0)", "exponent"),
        ("age:", "missing"),
        ("", "missing"),
        ("a*b*c*d", "at most 3"),
    ] {
        let problem = covariates(text).problems().next().unwrap_or_default();
        assert!(problem.contains(remedy), "{text}: {problem}");
    }
}

#[test]
fn a_value_outside_a_terms_domain_is_found() {
    let dose = ("dose".to_owned(), Covariate::Numeric(vec![2.0, 0.0, -1.0]));
    let subjects = Subjects { sites: Categories::of(["a", "a", "b"]), covariates: [dose].into() };
    for (text, row) in [
        ("log(dose)", Some(Some(1))),
        ("dose^-1", Some(Some(1))),
        ("site:dose^0.5", Some(Some(2))),
        ("spline(site)", Some(None)),
        ("dose^3*spline(dose):site", None),
    ] {
        assert_eq!(covariates(text).undefined(&subjects).map(|Undefined { row, .. }| row), row);
    }
}
