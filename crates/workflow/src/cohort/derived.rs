//! Adds columns to a cohort table whose values come from each subject's own files.

use orchestrator_tables::{Table, casefold, casefold_code};

use super::row::RowReader;
use super::{CohortTable, Member, Needs};
use crate::Key;
use crate::data::Question;

impl CohortTable<'_> {
    /// Tells whether the workflow reads a column that no file of the table has.
    pub fn lacks(&self, column: &str, questions: &[(String, Question)], needs: &Needs) -> bool {
        let conditions =
            questions.iter().flat_map(|(_, it)| [&it.among, &it.case.among, &it.control.among]);
        let conditions = conditions.chain([&self.block.among]).flat_map(|all| all.keys());
        let mut read = needs.columns.keys().chain(conditions);
        read.any(|name| casefold(name) == column) && !self.files.has(column)
    }

    /// Returns the number of each of a site's rows, and a member who has only the row's id and the
    /// cells that stand in paths. A row that cannot be read is left to [`CohortTable::read`].
    pub fn paths_of(&self, site: &str, in_paths: &[(Key, String)]) -> Vec<(usize, Member)> {
        let files = &self.files;
        let columns =
            in_paths.iter().filter_map(|(_, name)| Some((&**name, files.column(name).ok()?)));
        let reader =
            RowReader { files, site, columns: columns.collect(), screened: Default::default() };
        let key = if files.site.is_some() { casefold_code(site) } else { String::new() };
        let member = |&row: &usize| {
            let record = &files.records[row];
            Some((
                row,
                reader.member(record, files.id_of(record)?, &Needs::default(), in_paths).ok()?,
            ))
        };
        self.by_site.get(&key).into_iter().flatten().filter_map(member).collect()
    }

    /// Joins a table as one more file. `rows` has the number from [`Self::paths_of`] for each of
    /// its rows.
    pub fn join_derived(&mut self, table: Table, rows: &[usize]) {
        let (file, files) = (self.files.tables.len(), &mut self.files);
        rows.iter().enumerate().for_each(|(own, &row)| files.records[row].push((file, own)));
        files.site.iter_mut().chain([&mut files.id]).for_each(|column| column.in_files.push(None));
        files.originals.push(table.header().to_vec());
        files.tables.push(table);
    }
}
