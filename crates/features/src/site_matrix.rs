//! Holds one site's features of one modality, and says which file each cell comes from.

use std::ops::Range;
use std::sync::Arc;

use super::part::MatrixPart;
use super::schema::FeatureSchema;

/// This is one site's features of one modality, before missing cells are looked at.
pub(super) struct SiteMatrix {
    pub site: String,
    /// This is the subject of each row. It is never empty.
    pub subjects: Vec<usize>,
    pub parts: Vec<MatrixPart>,
    pub schema: Arc<FeatureSchema>,
    /// For a measure of images, this holds the missing share that it gave for each row.
    pub measured: Option<Vec<f64>>,
    /// For tables and arrays, this holds the files that the columns come from, in order.
    pub origins: Vec<Origin>,
}

/// This says where some neighbouring columns of a site's matrix come from.
pub(super) struct Origin {
    /// One file gives all rows, or each row has its own.
    pub files: Arc<[String]>,
    pub columns: Range<usize>,
    /// Each row of the matrix has its line in a table, or its row in an array, here.
    pub rows: Vec<Option<usize>>,
}

impl SiteMatrix {
    /// Returns the file that a cell comes from, and its line or row there.
    pub fn locate(&self, row: usize, column: usize) -> Option<(&str, usize)> {
        let mut origins = self.origins.iter().filter(|origin| origin.columns.contains(&column));
        origins
            .find_map(|it| Some((it.files.get(row).or(it.files.first())?.as_str(), it.rows[row]?)))
    }
}
