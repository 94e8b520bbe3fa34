//! Numbers as a journal prints them, and users' text made inert.

use std::fmt::{self, Display, Formatter};

use askama::filters::{Escaper, Html};

pub const UNDEFINED: &str = "n/a";
/// A p-value up to this counts as a finding.
pub const SIGNIFICANT: f64 = 0.05;

/// This prints text safely in an element or an attribute of HTML or SVG.
pub struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        // XML has no way to write these.
        let is_forbidden = |c: char| c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}');
        Html.write_escaped_str(f, &self.0.replace(is_forbidden, " "))
    }
}

/// In these sentences, users' names stand between backticks, and are printed in italics.
pub struct Prose(pub String);

impl Display for Prose {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        // A range stays on one line, as does a percentage.
        let text = self.0.replace('–', "\u{2060}–\u{2060}").replace(" %", "\u{a0}%");
        text.split('`').map(Escaped).enumerate().try_for_each(|(index, part)| match index % 2 {
            0 => write!(f, "{part}"),
            _ => write!(f, "<i>{part}</i>"),
        })
    }
}

impl askama::filters::HtmlSafe for Prose {}

/// Prints a number with a true minus sign, and none before a zero.
pub fn fixed(value: impl Into<Option<f64>>, decimals: usize) -> String {
    let Some(value) = value.into() else { return UNDEFINED.to_owned() };
    let digits = format!("{:.decimals$}", value.abs());
    let is_negative = value < 0.0 && digits.contains(|digit| ('1'..='9').contains(&digit));
    if is_negative { format!("−{digits}") } else { digits }
}

/// Prints about three significant digits, for a quantity of unknown size.
pub fn significant(value: impl Into<Option<f64>>) -> String {
    match value.into() {
        Some(value) if value != 0.0 && !(1e-4..1e7).contains(&value.abs()) => {
            format!("{value:.2e}").replace('-', "−")
        }
        Some(value) if value != 0.0 => fixed(value, (2.0 - value.abs().log10().floor()) as usize),
        zero => fixed(zero, 0),
    }
}

/// Prints a count, which may be a mean over repeats.
pub fn count(value: Option<f64>) -> String {
    fixed(value, usize::from(value.is_some_and(|value| (value - value.round()).abs() > 1e-6)))
}

pub fn percent(share: Option<f64>) -> String {
    share.map_or(UNDEFINED.to_owned(), |share| format!("{:.0}%", 100.0 * share))
}

pub fn p_value(p: Option<f64>) -> String {
    match p {
        Some(p) if p < 0.001 => "<0.001".to_owned(),
        Some(p) if p < 0.1 => fixed(p, 3),
        _ => fixed(p, 2),
    }
}

/// Prints `p = 0.012` or `p < 0.001`.
pub fn p_statement(p: f64) -> String {
    let p = p_value(Some(p));
    p.strip_prefix('<')
        .map_or(format!("p\u{a0}=\u{a0}{p}"), |bound| format!("p\u{a0}<\u{a0}{bound}"))
}

pub fn range([low, high]: [f64; 2], decimals: usize) -> String {
    let between = if low < 0.0 { " to " } else { "–" };
    [fixed(low, decimals), fixed(high, decimals)].join(between)
}

/// Prints a value with its interval, as in `0.66 (0.59–0.72)`.
pub fn estimate(value: Option<f64>, interval: Option<[f64; 2]>, decimals: usize) -> String {
    match interval {
        Some(interval) => format!("{} ({})", fixed(value, decimals), range(interval, decimals)),
        None => fixed(value, decimals),
    }
}

/// Prints `0.012 (0.004 to 0.020)`, for places where a dash could be read as a sign.
pub fn signed_estimate(value: Option<f64>, interval: Option<[f64; 2]>) -> String {
    estimate(value, interval, 3).replace('–', " to ")
}

/// Prints a whole number with commas between its thousands.
pub fn thousands(number: usize) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

/// Ends text with one full stop.
pub fn sentence(text: &str) -> String {
    format!("{}.", text.trim_end_matches('.'))
}

pub fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// Joins items as in `a, b and c`.
pub fn listed(items: impl IntoIterator<Item = String>) -> String {
    match &items.into_iter().collect::<Vec<_>>()[..] {
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        few => few.concat(),
    }
}

/// Lists users' names, each between backticks.
pub fn names<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    listed(names.into_iter().map(|name| format!("`{name}`")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_printed() {
        assert_eq!([fixed(-0.004, 2), fixed(-0.006, 2), fixed(None, 2)], ["0.00", "−0.01", "n/a"]);
        assert_eq!([1234.56, 0.012345, 2e-7].map(significant), ["1235", "0.0123", "2.00e−7"]);
        assert_eq!([0.0009, 0.0496, 0.5].map(|p| p_value(Some(p))), ["<0.001", "0.050", "0.50"]);
        assert_eq!(estimate(Some(0.01), Some([-0.02, 0.04]), 2), "0.01 (−0.02 to 0.04)");
    }

    #[test]
    fn markup_in_a_name_stays_text() {
        let page = Prose("at `<b>\u{1}\"` & `".to_owned()).to_string();
        assert_eq!(page, "at <i>&#60;b&#62; &#34;</i> &#38; <i></i>");
    }
}
