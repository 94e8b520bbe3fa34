//! Reads the `.netcc` files of AFNI's 3dNetCorr and the `.grid` files of its 3dTrackID.
//!
//! After two comments come perhaps a row of the regions' names, a row of their labels, and then
//! one or more matrices, each under a comment that names it.

use orchestrator_tables::{decode, quote_some};

use super::Sheet;
use crate::Error;

pub(super) fn is_network(bytes: &[u8]) -> bool {
    let first = bytes.split(|&byte| byte == b'\n').next().unwrap_or_default();
    first.starts_with(b"#") && first.trim_ascii_end().ends_with(b"Number of network ROIs")
}

pub(super) fn read(file: &str, bytes: &[u8], variable: Option<&str>) -> Result<Sheet, Error> {
    let text = decode(file, bytes)?;
    // Each comment, with the lines below it and the number of the first of them.
    let mut sections: Vec<(&str, usize, Vec<&str>)> = Vec::new();
    for (number, line) in text.lines().enumerate() {
        match (line.strip_prefix('#'), sections.last_mut()) {
            (None, Some((.., lines))) => lines.push(line),
            (name, _) => sections.push((name.unwrap_or_default().trim(), number + 1, Vec::new())),
        }
    }
    sections.retain(|(.., lines)| lines.iter().any(|line| !line.trim().is_empty()));
    let Some(((.., head), matrices)) = sections.split_first() else {
        return Err(Error::Matrix("it has AFNI's header and nothing below it".to_owned()));
    };
    // 3dNetCorr always writes the correlations, and its other matrices only beside them.
    let name = variable.unwrap_or(if let [(only, ..)] = matrices { only } else { "CC" });
    let Some((_, above, lines)) = matrices.iter().find(|(own, ..)| *own == name) else {
        return Err(Error::Variable(quote_some(matrices.iter().map(|(name, ..)| name))));
    };
    // The empty lines keep the line numbers in messages true.
    let sheet = Sheet::of_text(file, ("\n".repeat(*above) + &lines.join("\n")).as_bytes())?;

    let cells = |line: &&str| line.split_whitespace().map(str::to_owned).collect::<Vec<_>>();
    let mut rows = head.iter().map(cells).filter(|cells| !cells.is_empty()).rev();
    let count = sheet.values.ncols();
    let labels = rows.next().filter(|labels| labels.len() == count && sheet.values.is_square());
    let labels = labels.ok_or_else(|| {
        Error::Matrix(format!("`{name}` does not have a row and a column for each label"))
    })?;
    let is_number = |name: &String| name.parse::<u64>().is_ok();
    let names = rows.next().filter(|names| names.len() == count && !names.iter().all(is_number));
    Ok(Sheet { header: Some(labels), region_names: names, ..sheet })
}
