//! Parses the several forms of label files.
//!
//! These are tables of labels and names in either order, with or without a header (MRIcron, BIDS
//! `dseg.tsv`, FreeSurfer and ITK-SNAP lookup tables), FSL's and SPM's XML, and bare lists of names.

use std::collections::BTreeSet;

use orchestrator_tables::{Table, casefold, decode, decode_lossy, inflated};

use super::whole;
use crate::Error;
use crate::xml::Element;

/// This says what a header calls the column of names, the likeliest first, in lower case and
/// without spaces.
const NAME_HEADINGS: [&str; 22] = [
    "name",
    "names",
    "regionname",
    "roiname",
    "labelname",
    "parcelname",
    "region",
    "regions",
    "label",
    "labels",
    "roi",
    "rois",
    "parcel",
    "parcels",
    "structure",
    "area",
    "node",
    "description",
    "x",
    "v1",
    "var1",
    "0",
];
/// This says what a header calls the column of labels.
const LABEL_HEADINGS: [&str; 8] =
    ["index", "id", "label", "value", "roilabel", "roiid", "number", "intensity"];

/// These are the names, and each column of numbers that may be their labels, the likeliest first.
type NamesAndLabels = (Vec<String>, Vec<Vec<i64>>);
type Row = Vec<String>;

pub(super) fn read(file: &str, bytes: &[u8]) -> Result<NamesAndLabels, Error> {
    let bytes = &*inflated(file, bytes)?;
    if bytes
        .strip_prefix("\u{feff}".as_bytes())
        .unwrap_or(bytes)
        .trim_ascii_start()
        .starts_with(b"<")
    {
        // FSL declares ISO 8859-1, whose bytes are the first 256 code points.
        let latin = || bytes.iter().map(|&byte| char::from(byte)).collect();
        return from_xml(&decode(file, bytes).unwrap_or_else(|_| latin()));
    }
    let cells = || -> Result<Vec<Row>, Error> {
        let table = Table::parse_headerless(file, bytes)?;
        let columns = || 0..table.header().len();
        Ok(table.rows().map(|row| columns().map(|at| row.text(at).to_owned()).collect()).collect())
    };
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        let rows = cells()?;
        return from_cells(&rows).ok_or_else(no_labels);
    }
    let text = decode_lossy(file, bytes)?;
    let lines = text.split(['\n', '\r']).map(str::trim);
    let lines: Vec<&str> =
        lines.filter(|line| !line.is_empty() && !line.starts_with('#')).collect();
    let count =
        |separators: &[char]| lines.iter().filter(|line| has_cells(line, separators)).count();
    let columns = if 2 * count(&['\t', ';', ',', '|']) > lines.len() {
        match &cells()?[..] {
            [row] if row.iter().all(|cell| whole(cell).is_none()) => {
                Some((row.clone(), Vec::new()))
            }
            rows => from_cells(rows),
        }
    } else {
        None
    };
    if let Some(columns) = columns.or_else(|| from_words(&lines)) {
        return Ok(columns);
    }
    // Whole lines that hold tabs, or a number and a comma, would be cells of a faulty table.
    let is_numbered = |line: &&&str| line.split([',', ';']).next().and_then(whole).is_some();
    if 2 * count(&['\t']).max(lines.iter().filter(is_numbered).count()) > lines.len() {
        return Err(no_labels());
    }
    Ok(bare(lines.iter().map(|line| unquoted(line).to_owned()).collect()))
}

fn no_labels() -> Error {
    Error::Labels("no column gives each row its own label, or none holds names".to_owned())
}

fn unquoted(text: &str) -> &str {
    let inside = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(text)
}

/// Tells whether a separator stands outside quotes and brackets. CONN's names end in `(1,55,-3)`.
fn has_cells(line: &str, separators: &[char]) -> bool {
    let (mut is_quoted, mut depth) = (false, 0);
    line.chars().any(|c| {
        is_quoted ^= c == '"';
        depth += i32::from(c == '(') - i32::from(c == ')');
        !is_quoted && depth <= 0 && separators.contains(&c)
    })
}

fn rank(heading: &str, headings: &[&str]) -> Option<usize> {
    let squeezed = casefold(heading).replace([' ', '_', '.', '-'], "");
    headings.iter().position(|&known| known == squeezed)
}

/// Returns a list of names, without the heading that pandas or R put above it.
fn bare(mut names: Vec<String>) -> NamesAndLabels {
    // `V1` and `X` can be regions, and then the next name is of their kind.
    let is_series = names.get(1).is_some_and(|next| next.len() <= 3) && names[0].len() <= 2;
    if names
        .first()
        .is_some_and(|first| first == "0" || (!is_series && rank(first, &NAME_HEADINGS).is_some()))
    {
        names.remove(0);
    }
    (names, Vec::new())
}

/// Returns a column's numbers, if all are whole and differ. Colours repeat, and labels do not.
fn numbering<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Vec<i64>> {
    let labels: Vec<i64> = cells.map(whole).collect::<Option<_>>()?;
    (labels.iter().collect::<BTreeSet<_>>().len() == labels.len()).then_some(labels)
}

/// Reads rows of equal length. Returns `None` if they are no table of names.
fn from_cells(rows: &[Row]) -> Option<NamesAndLabels> {
    let columns = || 0..rows.first().map_or(0, Vec::len);
    // pandas heads an unnamed column with a `0`, beside an index without a name.
    let is_data = |row: &Row| !row[0].is_empty() && row.iter().any(|cell| whole(cell).is_some());
    let is_header = |row: &Row| row.iter().any(|cell| rank(cell, &NAME_HEADINGS).is_some());
    columns().next()?;
    let first = match rows.iter().position(is_data) {
        Some(first) => first,
        None if rows.iter().all(|row| row[0].is_empty()) => {
            return from_cells(&rows.iter().map(|row| row[1..].to_vec()).collect::<Vec<_>>());
        }
        None if is_header(&rows[0]) => 1,
        None => return (columns().len() == 1).then(|| bare(rows.concat())),
    };
    let cells = |at: usize| rows[first..].iter().map(move |row| row[at].as_str());
    // R's header is one cell short, as it leaves out the row names.
    let last = columns().end - 1;
    let header = first.checked_sub(1).map(|row| &rows[row]);
    let is_short =
        header.is_some_and(|row| row[last].is_empty() && !row[0].is_empty() && is_header(row));
    let heading = |at: usize| match at.checked_sub(usize::from(is_short)) {
        Some(at) => header.map(|row| row[at].as_str()),
        None => Some(""),
    };
    let is_text = |cell: &str| !cell.is_empty() && cell.parse::<f64>().is_err();
    let texts: Vec<usize> = columns().filter(|&at| cells(at).any(is_text)).collect();
    let mut numberings: Vec<(usize, Vec<i64>)> =
        columns().filter_map(|at| Some((at, numbering(cells(at))?))).collect();
    let is_table = !numberings.is_empty() || header.is_some_and(is_header);
    // The row numbers that pandas or R put first say no more than the order of the rows does.
    numberings.retain(|(at, labels)| {
        let counts = |from: i64| labels.iter().copied().eq(from..from + labels.len() as i64);
        heading(*at).is_none_or(|text| !text.is_empty() && !text.starts_with("Unnamed: "))
            || !(counts(0) || counts(1))
    });
    // Nor are the columns of a header's coordinates, colours or sizes labels, if it names one.
    let is_label =
        |at: usize| heading(at).is_some_and(|text| rank(text, &LABEL_HEADINGS).is_some());
    numberings.sort_by_key(|&(at, _)| !is_label(at));
    numberings.retain(|(at, _)| {
        heading(*at).is_none_or(|text| {
            rank(text, &["x", "y", "z", "r", "g", "b", "voxels", "size", "volume"]).is_none()
        })
    });

    let headed = texts.iter().filter_map(|&at| Some((rank(heading(at)?, &NAME_HEADINGS)?, at)));
    let after_label =
        texts.iter().find(|&at| numberings.first().is_some_and(|(label, _)| at > label));
    let name = headed.min().map(|(_, at)| at).or(after_label.or(texts.last()).copied())?;
    let numberings = numberings.into_iter().map(|(_, labels)| labels).collect();
    is_table.then(|| (cells(name).map(str::to_owned).collect(), numberings))
}

/// Reads lines in which spaces both separate cells and stand in names. Returns `None` if they have
/// no labels.
fn from_words(lines: &[&str]) -> Option<NamesAndLabels> {
    let rows: Vec<Vec<&str>> = lines.iter().map(|line| words(line)).collect();
    let is_number = |word: &&&str| word.parse::<f64>().is_ok();
    let has_header = rows.len() > 1 && !rows[0].iter().any(|word| is_number(&word));
    let has_header = has_header && rows[0].iter().any(|word| rank(word, &NAME_HEADINGS).is_some());
    let body = &rows[usize::from(has_header)..];
    let width = body.first()?.len();
    if has_header && body.iter().all(|row| row.len() == width) && width.abs_diff(rows[0].len()) <= 1
    {
        let cell = |row: &[&str], at: usize| row.get(at).copied().unwrap_or_default().to_owned();
        let cells = rows.iter().map(|row| (0..width).map(|at| cell(row, at)).collect());
        let is_numbered = numbering(body.iter().map(|row| row[0])).is_some();
        if is_numbered && (rows[0].len() == width || lines[0].starts_with('"')) {
            return from_cells(&cells.collect::<Vec<_>>());
        }
    }

    // The name is what lies between the numbers that every line begins and ends with.
    let before = body.iter().map(|row| row.iter().take_while(is_number).count()).min()?;
    let after = body.iter().map(|row| row.iter().rev().take_while(is_number).count()).min()?;
    if body.iter().any(|row| row.len() <= before + after) {
        return None;
    }
    let names = |after: usize| -> Vec<String> {
        body.iter().map(|row| row[before..row.len() - after].join(" ")).collect()
    };
    let distinct = |after: usize| names(after).into_iter().collect::<BTreeSet<_>>().len();
    // In `Network 1` and `Network 2`, the number is a part of the name.
    let is_in_name = after == 1
        && distinct(1) < distinct(0)
        && (before == 0 || 2 * distinct(1) <= distinct(0) + 1 || body.len() < 20);
    let after = if is_in_name { 0 } else { after };
    let leading = (0..before).map(|at| numbering(body.iter().map(|row| row[at])));
    let trailing =
        (0..after).map(|at| numbering(body.iter().map(|row| row[row.len() - after + at])));
    // Three or more numbers after a label and its name are a colour or a position.
    let trailing = trailing.filter(|_| before == 0 || after < 3);
    let numberings: Vec<Vec<i64>> = leading.take(1).chain(trailing).flatten().collect();
    (!numberings.is_empty()).then(|| (names(after), numberings))
}

/// Returns a line's words, of which a quoted phrase is one.
fn words(line: &str) -> Vec<&str> {
    let mut words = Vec::new();
    for (at, part) in line.split('"').enumerate() {
        if at % 2 == 1 { words.push(part) } else { words.extend(part.split_whitespace()) }
    }
    words
}

fn from_xml(text: &str) -> Result<NamesAndLabels, Error> {
    // The text has been decoded, so the encoding that it declares no longer holds.
    let body = text.split_once("?>").filter(|(before, _)| before.contains("<?xml"));
    let document = Element::parse(body.map_or(text, |(_, body)| body).as_bytes())?;
    let text_of = |node: &Element, tag: &str| {
        let text = node.descendants_named(tag).first()?.text.trim();
        (!text.is_empty()).then(|| text.to_owned())
    };
    // FSL counts the volumes of a probabilistic atlas from 0, and its labels from 1.
    let is_probabilistic =
        text_of(&document, "type").is_some_and(|kind| kind.to_lowercase().starts_with("probab"));
    let (mut names, mut labels) = (Vec::new(), Vec::new());
    for node in document.descendants_named("label") {
        let (index, name, shift) = match node.attribute("index") {
            Some(index) => (Some(index.to_owned()), text_of(node, "label"), is_probabilistic),
            None => (text_of(node, "index"), text_of(node, "name"), false),
        };
        let (Some(index), Some(name)) = (index.and_then(|index| index.parse::<i32>().ok()), name)
        else {
            return Err(Error::Labels("a <label> lacks its index or its name".to_owned()));
        };
        labels.push(i64::from(index) + i64::from(shift));
        names.push(name);
    }
    Ok((names, vec![labels]))
}
