//! Label files: the names of an atlas's regions.

use std::collections::BTreeMap;

use orchestrator_tables::{Table, fold};

use super::{Region, whole};
use crate::Error;

/// Names, and the numbers that may be their labels.
///
/// It reads tables of labels and names in either order, with or without a header (MRIcron, BIDS
/// `dseg.tsv`, FreeSurfer and ITK-SNAP lookup tables), FSL's and SPM's XML, and bare lists of names.
#[derive(Clone, Debug)]
pub struct RegionNames {
    file: String,
    names: Vec<String>,
    /// Each column of whole numbers. AAL's files have two: 1 to 116, and 2001 to 9170.
    numberings: Vec<Vec<i64>>,
}

impl RegionNames {
    /// `file` stands for the file in messages.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Error> {
        let (names, numberings) = match std::str::from_utf8(bytes) {
            _ if !bytes.trim_ascii_start().starts_with(b"<") => from_table(file, bytes)?,
            Ok(text) => from_xml(text).map_err(|error| error.in_file(file))?,
            // FSL declares ISO 8859-1, whose bytes are the first 256 code points.
            Err(_) => from_xml(&bytes.iter().map(|&byte| char::from(byte)).collect::<String>())
                .map_err(|error| error.in_file(file))?,
        };
        Ok(Self { file: file.to_owned(), names, numberings })
    }

    /// The labels other than 0, if there are exactly `count`.
    pub(super) fn labels(&self, count: usize) -> Option<Vec<i64>> {
        let labels = self.numberings.first()?.iter().copied().filter(|&label| label != 0);
        Some(labels.collect::<Vec<_>>()).filter(|labels| labels.len() == count)
    }

    /// Names every region or fails: a file that lacks one is likely to be off for the others.
    pub(super) fn name(&self, regions: &mut [Region]) -> Result<(), Error> {
        let mut lookups: Vec<BTreeMap<i64, &String>> = (self.numberings.iter())
            .map(|labels| labels.iter().copied().zip(&self.names).collect())
            .collect();
        // A bare list follows the labels in order, perhaps after a header or the background.
        let extra = self.names.len().checked_sub(regions.len());
        if let (true, Some(extra @ 0..=1)) = (lookups.is_empty(), extra) {
            lookups.push(regions.iter().map(|r| r.label).zip(&self.names[extra..]).collect());
        }
        let lacking = |lookup: &BTreeMap<i64, _>| {
            regions.iter().map(|region| region.label).find(|label| !lookup.contains_key(label))
        };
        let Some(lookup) = lookups.iter().find(|lookup| lacking(lookup).is_none()) else {
            let error = match lookups.first().and_then(lacking) {
                Some(label) => Error::Unnamed(label),
                None => Error::Labels(format!(
                    "it lists {} names without labels, for {} regions",
                    self.names.len(),
                    regions.len()
                )),
            };
            return Err(error.in_file(&self.file));
        };
        regions.iter_mut().for_each(|region| region.name.clone_from(lookup[&region.label]));
        Ok(())
    }
}

type Columns = (Vec<String>, Vec<Vec<i64>>);

fn from_table(file: &str, bytes: &[u8]) -> Result<Columns, Error> {
    let table = Table::parse_headerless(file, bytes)?;
    let columns = || 0..table.header().len();
    let first = table.rows().position(|row| columns().any(|at| whole(row.text(at)).is_some()));
    let rows = || table.rows().skip(first.unwrap_or(0));
    let numbering = |at| rows().map(|row| whole(row.text(at))).collect::<Option<Vec<_>>>();
    let heading = |at| first?.checked_sub(1).map(|row| fold(table.row(row).text(at)));
    let is_headed = |at, words: &[&str]| heading(at).is_some_and(|text| words.contains(&&*text));

    let mut numbered: Vec<usize> = columns().filter(|&at| numbering(at).is_some()).collect();
    // The row numbers that pandas or R put first are the last resort.
    numbered.sort_by_key(|&at| is_headed(at, &[""]));
    let texts: Vec<usize> = columns()
        .filter(|&at| rows().any(|row| !row.text(at).is_empty() && !row.is_numeric(at)))
        .collect();
    let headed = ["name", "region", "label", "roi"]
        .iter()
        .find_map(|word| texts.iter().find(|&&at| is_headed(at, &[word])));
    let after_label = texts.iter().find(|&at| numbered.first().is_some_and(|label| at > label));
    let Some(&name) = headed.or(after_label).or(texts.last()) else {
        return Err(Error::Labels("it holds no names".to_owned()).in_file(file));
    };
    // Where spaces both separate cells and stand in names, a name runs on to the end of its row.
    let runs_on = first.is_none_or(|first| first == 0)
        && columns().skip(name + 1).all(|at| !numbered.contains(&at))
        && rows().any(|row| row.text(columns().end - 1).is_empty());
    let end = if runs_on { columns().end } else { name + 1 };
    let names = rows().map(|row| {
        (name..end).map(|at| row.text(at)).collect::<Vec<_>>().join(" ").trim_end().to_owned()
    });
    // Colours repeat, and labels do not.
    let is_distinct = |labels: &Vec<i64>| {
        labels.iter().collect::<std::collections::BTreeSet<_>>().len() == labels.len()
    };
    let numberings: Vec<_> =
        numbered.iter().filter_map(|&at| numbering(at)).filter(is_distinct).collect();
    if first.is_some() && numberings.is_empty() {
        return Err(
            Error::Labels("no column gives each row its own label".to_owned()).in_file(file)
        );
    }
    Ok((names.collect(), numberings))
}

fn from_xml(text: &str) -> Result<Columns, Error> {
    let document =
        roxmltree::Document::parse(text).map_err(|why| Error::Labels(why.to_string()))?;
    let text_of = |node: roxmltree::Node, tag: &str| {
        Some(node.descendants().find(|node| node.has_tag_name(tag))?.text()?.trim().to_owned())
    };
    // FSL counts the volumes of a probabilistic atlas from 0, and its labels from 1.
    let is_probabilistic = text_of(document.root(), "type")
        .is_some_and(|kind| kind.to_lowercase().starts_with("probab"));
    let (mut names, mut labels) = (Vec::new(), Vec::new());
    for node in document.descendants().filter(|node| node.has_tag_name("label")) {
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
