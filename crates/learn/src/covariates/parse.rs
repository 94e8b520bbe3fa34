//! Reads one entry of a list of covariates.
//!
//! Whatever is neither a product, a power nor a known function is the name of a column, so that
//! `Age (years)` and `ICV (mm^3)` need no quoting. Backticks make any text a name.

use std::borrow::Cow;

use itertools::Itertools;

use super::{Factor, Function, Knots, Term};

const MOST_FACTORS: usize = 3;
const MOST_KNOTS: usize = 30;
const LARGEST_EXPONENT: f64 = 10.0;

/// Functions of R's formulas, each with what to write in its place.
const ELSEWHERE: [(&[&str], &str); 5] = [
    (&["s", "ns", "bs", "cr", "rcs"], "write `spline(age)` for a curve"),
    (&["poly"], "list the powers, as in \"age\", \"age^2\""),
    (&["sqrt"], "write it as a power, as in `age^0.5`"),
    (
        &["C", "factor", "as.factor"],
        "name the column alone, and list it in the cohort's `categorical`",
    ),
    (&["scale"], "name the column alone, since its scale changes nothing"),
];

/// The terms that `text` stands for, or the cause and the remedy.
pub(super) fn terms(text: &str) -> Result<Vec<Term>, String> {
    crossed(text).map_err(|remedy| format!("the covariate \"{text}\" cannot be read; {remedy}"))
}

/// The column's name as a term has to spell it.
pub(super) fn quoted(column: &str) -> Cow<'_, str> {
    let itself = [Factor { column: column.to_owned(), function: Function::Identity }];
    let is_plain = matches!(crossed(column).as_deref(), Ok([term]) if term.factors == itself);
    if is_plain && !column.contains(',') { column.into() } else { format!("`{column}`").into() }
}

/// `a*b` stands for `a`, `b` and `a:b`, as in R.
fn crossed(text: &str) -> Result<Vec<Term>, String> {
    let product = |text| split(text, ":").into_iter().map(factors).flatten_ok().try_collect();
    let parts: Vec<Vec<Factor>> = split(text, "*").into_iter().map(product).try_collect()?;
    if parts.iter().map(Vec::len).sum::<usize>() > MOST_FACTORS {
        return Err(format!("a product takes at most {MOST_FACTORS} factors"));
    }
    let subsets = parts.into_iter().powerset().skip(1);
    Ok(subsets.map(|subset| Term { factors: subset.concat() }).collect())
}

/// One factor, or those of a product inside R's `I()`.
fn factors(text: &str) -> Result<Vec<Factor>, String> {
    match call(text.trim()) {
        Some(("I", inner)) => split(inner, "*").into_iter().map(factor).collect(),
        _ => Ok(vec![factor(text)?]),
    }
}

fn factor(text: &str) -> Result<Factor, String> {
    let text = text.trim();
    let (column, function) = match (call(text), &split(text, "^")[..], &split(text, "**")[..]) {
        (Some(("log", inner)), ..) => (inner, Function::Log),
        (Some(("spline", inner)), ..) => {
            let arguments = split(inner, ",");
            (arguments[0], Function::Spline(knots(&arguments[1..])?))
        }
        (_, &[base, exponent], _) | (_, _, &[base, exponent]) => (base, power(exponent)?),
        _ => (text, Function::Identity),
    };
    Ok(Factor { column: name(column)?, function })
}

fn name(text: &str) -> Result<String, String> {
    let text = text.trim();
    let inside = text.strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
    if let Some(name) = inside.filter(|name| !name.is_empty()) {
        return Ok(name.to_owned());
    }
    let function = text.split_once('(').map(|(function, _)| function);
    let function = function.filter(|function| !function.ends_with(' ')).unwrap_or_default();
    if let Some((_, remedy)) = ELSEWHERE.iter().find(|(names, _)| names.contains(&function)) {
        return Err((*remedy).to_owned());
    }
    if ["spline", "log", "I"].contains(&function) && call(text).is_none() {
        return Err("close the parenthesis, and give each covariate its own entry".to_owned());
    }
    let is_compound = ["^", "*", ":"].iter().any(|sign| split(text, sign).len() > 1);
    if is_compound || ["spline", "log", "I"].contains(&function) {
        return Err("a function or a power takes a column, and no other term".to_owned());
    }
    if text.is_empty() {
        return Err("a column's name is missing; if `:` or `*` is part of a name, put the name between backticks".to_owned());
    }
    Ok(text.to_owned())
}

fn power(text: &str) -> Result<Function, String> {
    let text = text.trim();
    let text = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(text);
    let exponent = match text.split_once('/') {
        Some((above, below)) => {
            number(above).zip(number(below)).map(|(above, below)| above / below)
        }
        None => number(text),
    };
    match exponent.filter(|&exponent| exponent != 0.0 && exponent.abs() <= LARGEST_EXPONENT) {
        Some(1.0) => Ok(Function::Identity),
        Some(exponent) => Ok(Function::Power(exponent)),
        None => Err(format!(
            "an exponent is a number other than 0, from -{LARGEST_EXPONENT} to {LARGEST_EXPONENT}; if `^` is part of a name, put the name between backticks"
        )),
    }
}

fn knots(arguments: &[&str]) -> Result<Knots, String> {
    let allowed = 3..=MOST_KNOTS;
    let (key, value) = match arguments {
        [] => return Ok(Knots::Automatic),
        [only] => only.split_once('=').unwrap_or(("df", only)),
        _ => ("", ""),
    };
    match (key.trim(), value.trim()) {
        ("df", value) => {
            let knots = value.parse::<u8>().ok().map(|df| usize::from(df) + 1);
            let remedy = || format!("`df` is a whole number from 2 to {}", MOST_KNOTS - 1);
            knots.filter(|knots| allowed.contains(knots)).map(Knots::Count).ok_or_else(remedy)
        }
        ("knots", value) => {
            let list = value.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
            let knots: Option<Vec<f64>> =
                list.and_then(|list| list.split(',').map(number).collect());
            let is_sound = |knots: &Vec<f64>| {
                allowed.contains(&knots.len()) && knots.is_sorted_by(|a, b| a < b)
            };
            knots.filter(is_sound).map(Knots::At).ok_or_else(|| {
                format!(
                    "`knots` lists 3 to {MOST_KNOTS} rising values, as in `knots = [10, 25, 60]`"
                )
            })
        }
        _ => Err("a spline takes one column, and then either `df = 4` or `knots = [10, 25, 60]`"
            .to_owned()),
    }
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

/// The function's name and what stands in its parentheses, if these close at the end of `text`.
fn call(text: &str) -> Option<(&str, &str)> {
    let (function, rest) = text.split_once('(')?;
    let inner = rest.strip_suffix(')')?;
    depths(inner).all(|(_, depth)| depth >= 0).then_some((function, inner))
}

/// Cuts `text` at each `sign` that is outside brackets and backticks. `**` is not two `*`.
fn split<'a>(text: &'a str, sign: &str) -> Vec<&'a str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (at, _) in depths(text).filter(|&(_, depth)| depth == 0) {
        let (before, after) = text.split_at(at);
        let is_doubled = sign == "*" && (before.ends_with('*') || after.starts_with("**"));
        if at >= start && after.starts_with(sign) && !is_doubled {
            parts.push(&text[start..at]);
            start = at + sign.len();
        }
    }
    parts.push(&text[start..]);
    parts
}

/// The position of each character outside backticks, and how many brackets are open after it.
fn depths(text: &str) -> impl Iterator<Item = (usize, i32)> {
    let (mut depth, mut is_quoted) = (0, false);
    text.char_indices().filter_map(move |(at, character)| {
        match character {
            '`' => is_quoted = !is_quoted,
            '(' | '[' if !is_quoted => depth += 1,
            ')' | ']' if !is_quoted => depth -= 1,
            _ => {}
        }
        (!is_quoted).then_some((at, depth))
    })
}
