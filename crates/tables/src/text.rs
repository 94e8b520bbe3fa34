//! Splits text into rows and cells.

use std::borrow::Cow;

use crate::records::{Records, SAMPLE};
use crate::{Error, Problem};

/// These are in order of preference where several split the file equally well. A space means any
/// run of blanks.
const SEPARATORS: [u8; 5] = *b"\t;,| ";

/// Decodes UTF-8, or UTF-16 with a byte-order mark. `name` stands for the file in messages.
pub fn decode<'a>(name: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Error> {
    refuse_character(name, decode_lossy(name, bytes)?, char::REPLACEMENT_CHARACTER)
}

/// Works as [`decode`] does, but a stray byte becomes the replacement character, which is refused
/// only in a cell that is used. A file with a zero byte is no text at all.
pub fn decode_lossy<'a>(name: &str, bytes: &'a [u8]) -> Result<Cow<'a, str>, Error> {
    refuse_character(name, encoding_rs::UTF_8.decode(bytes).0, '\0')
}

fn refuse_character<'a>(
    name: &str,
    text: Cow<'a, str>,
    character: char,
) -> Result<Cow<'a, str>, Error> {
    match text.find(character) {
        Some(at) => Err(Problem::Encoding.at(name, 1 + line_breaks(&text.as_bytes()[..at]))),
        None => Ok(text),
    }
}

pub(crate) fn records(name: &str, text: &str) -> Result<Records, Error> {
    // Excel's own hint, which stands alone on the first line.
    let declared = match text.lines().next().map(|line| line.trim_matches('"').as_bytes()) {
        Some(&[b's', b'e', b'p', b'=', separator]) => Some(separator),
        _ => None,
    };
    let separator = declared.unwrap_or_else(|| likeliest_separator(text));
    let mut records = split(text, separator, usize::MAX, tidy)
        .map_err(|line| Problem::OpenQuote.at(name, line))?;
    records.semicolons = separator == b';';
    Ok(records)
}

/// Returns the separator under which most rows have the same number of cells, two or more.
fn likeliest_separator(text: &str) -> u8 {
    let mut best = (0, SEPARATORS[0]);
    for separator in SEPARATORS {
        if separator != b' ' && memchr::memchr(separator, text.as_bytes()).is_none() {
            continue;
        }
        let sample = match split(text, separator, SAMPLE, tidy) {
            Ok(sample) => sample,
            // Judge by the lines above the open quote, which the full reading then reports.
            Err(line) => {
                let above: String = text.split_inclusive('\n').take(line - 1).collect();
                split(&above, separator, SAMPLE, tidy).unwrap_or_default()
            }
        };
        let (width, agreeing) = sample.usual_width();
        if width > 1 && agreeing > best.0 {
            best = (agreeing, separator);
        }
        if best.0 == SAMPLE {
            break;
        }
    }
    best.1
}

/// Returns a cell without surrounding blanks, and without the quotes that a blank before them hid
/// from the parser.
pub(crate) fn tidy(cell: &str) -> &str {
    if let [first, .., last] = cell.as_bytes()
        && first.is_ascii_graphic() & last.is_ascii_graphic()
    {
        return cell;
    }
    let is_blank = |c: char| c.is_whitespace() || c == '\u{feff}' || c == '\u{200b}';
    let trimmed = cell.trim_matches(is_blank);
    let unquoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    unquoted.filter(|_| cell.starts_with(is_blank)).map_or(trimmed, str::trim)
}

/// Returns the first `limit` rows, or the line of a quote that is never closed.
pub(crate) fn split(
    text: &str,
    separator: u8,
    limit: usize,
    clean: fn(&str) -> &str,
) -> Result<Records, usize> {
    match memchr::memchr(b'"', text.as_bytes()) {
        Some(_) => split_quoted(text, separator, limit, clean),
        None => Ok(split_unquoted(text, separator, limit, clean)),
    }
}

fn split_quoted(
    text: &str,
    separator: u8,
    limit: usize,
    clean: fn(&str) -> &str,
) -> Result<Records, usize> {
    let bytes = text.as_bytes();
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(separator)
        .from_reader(bytes);
    let (mut records, mut record) = (Records::default(), csv::StringRecord::new());
    let (mut line, mut counted, mut end) = (1, 0, 0);
    // Reading valid text from memory with rows of any length cannot fail.
    while records.len() < limit && reader.read_record(&mut record).unwrap_or(false) {
        // The parser's own line count is off after empty lines and carriage returns.
        let start = end + bytes[end..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
        end = reader.position().byte() as usize;
        line += line_breaks(&bytes[counted..start]);
        counted = start;
        let raw = text[start..end].trim_end_matches(['\r', '\n']);
        if (raw.contains('\n') || raw.contains('\r')) && raw.matches('"').count() % 2 == 1 {
            return Err(line);
        }
        if separator != b' ' {
            records.push(line, record.iter().map(clean));
        } else if raw.contains('"') {
            records.push(line, record.iter().filter(|cell| !cell.is_empty()).map(clean));
        } else {
            records.push(line, raw.split_ascii_whitespace());
        }
    }
    Ok(records)
}

/// Without quotes a line is a row, and searching for its separators is thrice as quick as parsing it.
fn split_unquoted(text: &str, separator: u8, limit: usize, clean: fn(&str) -> &str) -> Records {
    let (mut records, mut line, mut start) = (Records::default(), 1, 0);
    for end in memchr::memchr2_iter(b'\r', b'\n', text.as_bytes()).chain([text.len()]) {
        if records.len() == limit {
            break;
        }
        let (row, mut from) = (&text[start..end], 0);
        let cell = |to: usize| &row[std::mem::replace(&mut from, to + 1)..to];
        if separator == b' ' {
            let ends = memchr::memchr2_iter(b' ', b'\t', row.as_bytes()).chain([row.len()]);
            records.push(line, ends.map(cell).map(str::trim_ascii).filter(|cell| !cell.is_empty()));
        } else {
            let ends = memchr::memchr_iter(separator, row.as_bytes()).chain([row.len()]);
            records.push(line, ends.map(cell).map(clean));
        }
        line += usize::from(!text[end..].starts_with("\r\n"));
        start = end + 1;
    }
    records
}

fn line_breaks(bytes: &[u8]) -> usize {
    let count = |wanted: u8| bytes.iter().filter(|&&byte| byte == wanted).count();
    count(b'\n').max(count(b'\r'))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    fn rows(records: &Records) -> Vec<(usize, Vec<&str>)> {
        (0..records.len()).map(|row| (records.line(row), records.cells(row).collect())).collect()
    }

    proptest! {
        #![proptest_config(Config {
            cases: 2000,
            rng_seed: RngSeed::Fixed(0),
            failure_persistence: None,
            ..Config::default()
        })]

        #[test]
        fn text_without_quotes_splits_as_the_parser_splits_it(
            text in "[a1é,;|\t \n]{0,40}",
            ending in prop::sample::select(vec!["\n", "\r\n", "\r"]),
            separator in prop::sample::select(SEPARATORS.to_vec()),
            limit in 1..8_usize,
        ) {
            let text = text.replace('\n', ending);
            let parsed = split_quoted(&text, separator, limit, tidy).unwrap();
            let searched = split_unquoted(&text, separator, limit, tidy);
            prop_assert_eq!(rows(&searched), rows(&parsed));
        }
    }
}
