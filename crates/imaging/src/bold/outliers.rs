//! Reads XCP-D's `_outliers.tsv`, which flags the volumes that it censored for motion.
//!
//! Depending on its mode, XCP-D removes those volumes from the series that it writes, or fills them
//! by interpolation. Its own correlations leave them out in both cases.

use orchestrator_tables::Matrix;

use crate::Error;

pub struct Outliers {
    file: String,
    is_outlier: Vec<bool>,
}

impl Outliers {
    /// `file` stands for the file in messages.
    pub fn parse(file: &str, bytes: &[u8]) -> Result<Self, Error> {
        let Matrix { names, values, columns, .. } = Matrix::parse(file, bytes)?;
        let named = names.iter().flatten().position(|name| name == "framewise_displacement");
        let column = named.or((columns == 1).then_some(0));
        let flag = |&value: &f64| [0.0, 1.0].contains(&value).then_some(value == 1.0);
        let flags = column.and_then(|at| values[at..].iter().step_by(columns).map(flag).collect());
        let is_outlier = flags.ok_or_else(|| Error::NotOutliers.in_file(file))?;
        Ok(Self { file: file.to_owned(), is_outlier })
    }

    /// Returns, for each of a series' `volumes`, when it was acquired, or `None` if it was
    /// interpolated.
    pub fn times(&self, volumes: usize) -> Result<Vec<Option<usize>>, Error> {
        let all = self.is_outlier.iter().enumerate().map(|(t, &is)| (!is).then_some(t));
        let (rows, kept) = (self.is_outlier.len(), all.clone().flatten().count());
        match volumes {
            _ if volumes == rows => Ok(all.collect()),
            _ if volumes == kept => Ok(all.filter(Option::is_some).collect()),
            _ => Err(Error::OutlierRows { rows, kept, volumes }.in_file(&self.file)),
        }
    }
}
