//! Compares, quotes and shortens names as people type them.

use unicode_normalization::UnicodeNormalization;

use crate::format_number;
use crate::number::Reading;

/// Returns the form in which two names are compared: lower case, with single spaces between words,
/// and with accents composed, since macOS writes the `ü` of `Zürich` as two characters.
pub fn casefold(name: &str) -> String {
    let lower = name.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase();
    if lower.is_ascii() { lower } else { lower.nfc().collect() }
}

/// Returns the form in which two codes, such as sites or labels, are compared. It is that of
/// [`casefold`], except that all spellings of one number (`1`, `01`, `1.0`, `1,0`) have the same
/// form.
pub fn casefold_code(code: &str) -> String {
    /// A longer whole number may not survive the conversion to floating point.
    const EXACT: f64 = 1e15;
    match Reading::of(code.trim()) {
        Reading::Number(value, _) if value.abs() < EXACT => format_number(value),
        Reading::Either { decimals, .. } if decimals.fract() == 0.0 => format_number(decimals),
        _ => casefold(code),
    }
}

/// Returns the candidate that `name` most likely misspells, if any is close.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = casefold(name);
    let likeness = |candidate: &str| {
        let candidate = casefold(candidate);
        let edits = strsim::normalized_damerau_levenshtein(&name, &candidate);
        let shortened = name.len().min(candidate.len()) >= 3
            && (candidate.contains(&name) || name.contains(&candidate));
        if shortened { 0.5 + edits / 2.0 } else { edits }
    };
    candidates
        .into_iter()
        .map(|candidate| (likeness(candidate), candidate))
        .filter(|&(likeness, _)| likeness >= 0.5)
        .reduce(|best, next| if next.0 > best.0 { next } else { best })
        .map(|(_, candidate)| candidate)
}

/// Returns the first few of `names` for a message: "`a`, `b` and 3 more".
pub fn quote_some<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<String> =
        names.by_ref().take(12).map(|name| format!("`{}`", excerpt(name.as_ref()))).collect();
    match names.count() {
        0 if shown.is_empty() => "none".to_owned(),
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// Makes a text short enough for a message, and harmless on a terminal.
pub(crate) fn excerpt(text: &str) -> String {
    let mut characters = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = characters.by_ref().take(80).collect();
    if characters.next().is_some() { start + "…" } else { start }
}

/// Returns a user's name as one part of a file name. A plain name stays as it is; any other is cut
/// down to harmless characters and ends in `~` and a hash of the whole, so different names stay
/// different.
pub fn file_name(name: &str) -> String {
    const MAX_BYTES: usize = 100;
    let mut safe = String::new();
    for (at, c) in name.char_indices().take_while(|&(at, _)| at < MAX_BYTES) {
        let inside = at > 0 && at + 1 < name.len() && !safe.ends_with('.');
        let harmless = c.is_alphanumeric() || c == '_' || (inside && ".-+=".contains(c));
        safe.push(if harmless { c } else { '_' });
    }
    // Windows keeps these for devices, whatever follows the first dot.
    let stem = safe.split('.').next().unwrap_or_default().to_lowercase();
    let is_device = matches!(
        stem.as_bytes(),
        b"con"
            | b"prn"
            | b"aux"
            | b"nul"
            | [b'c', b'o', b'm', b'1'..=b'9']
            | [b'l', b'p', b't', b'1'..=b'9']
    );
    if is_device {
        safe.insert(0, '_');
    }
    if safe == name && !name.is_empty() {
        return safe;
    }
    format!("{safe}~{}", &blake3::hash(name.as_bytes()).to_hex()[..12])
}

/// Returns a count with its noun, as in `1 site` or `9 sites`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn plain_names_are_their_own_file_names() {
        for name in ["fc", "UCLA_1", "svm-c0.1", "Zürich"] {
            assert_eq!(file_name(name), name);
        }
        assert!(file_name("../x").starts_with("_._x~"));
        assert!(file_name("NUL").starts_with("_NUL~"));
    }

    #[test]
    fn spellings_of_one_code_fold_alike() {
        assert_eq!(casefold_code("Zu\u{308}rich "), casefold_code("zürich"));
        assert_eq!(["01", "1.0", "1,0", "1.000", "+1"].map(casefold_code), ["1"; 5]);
        assert_ne!(casefold_code("12345678901234567"), casefold_code("12345678901234568"));
    }

    #[test]
    fn suggestions_are_close() {
        assert_eq!(nearest("permutatons", ["folds", "permutations"]), Some("permutations"));
        assert_eq!(nearest("age", ["SEX", "AGE_AT_SCAN"]), Some("AGE_AT_SCAN"));
        assert_eq!(nearest("colour", ["folds", "metric"]), None);
    }

    proptest! {
        #[test]
        fn file_names_are_harmless_and_distinct(a in "[a./\\\\<_~ é-]{0,120}", b in "[a./_]{0,3}") {
            let name = file_name(&a);
            prop_assert!(!name.is_empty() && name.len() < 120 && !name.starts_with(['.', '-']));
            prop_assert!(!name.contains(['/', '\\', '<', ' ']) && !name.contains(".."));
            prop_assert_eq!(name == file_name(&b), a == b);
        }
    }
}
