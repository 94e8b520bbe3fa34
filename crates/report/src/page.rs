//! The report as a sequence of blocks, and the files that it becomes.

use askama::Template;
use orchestrator_tables::{Writer, file_name};

use crate::text::{Prose, UNDEFINED};

#[derive(Template)]
#[template(path = "report.html")]
pub struct Page {
    title: String,
    description: Option<String>,
    byline: String,
    sections: Vec<Section>,
    figures: usize,
    tables: usize,
}

struct Section {
    heading: String,
    blocks: Vec<Block>,
}

enum Block {
    Subheading(String),
    Finding(Prose),
    Paragraph(Prose),
    Warnings(Vec<Prose>),
    References(Vec<&'static str>),
    Figure(Caption, String),
    Table(Caption, Table),
}

struct Caption {
    number: usize,
    /// The path of the same figure or table as a file.
    file: String,
    title: Prose,
    notes: Prose,
}

/// A table's text, as printed.
pub struct Table {
    header: Vec<String>,
    /// How many columns, from the first, hold names.
    names: usize,
    rows: Vec<Vec<String>>,
}

impl Table {
    pub fn new<S: ToString>(names: usize, header: impl IntoIterator<Item = S>) -> Self {
        let header = header.into_iter().map(|name| name.to_string()).collect();
        Self { header, names, rows: Vec::new() }
    }

    pub fn row(&mut self, names: &[&str], values: impl IntoIterator<Item = String>) {
        self.rows.push(names.iter().map(|&name| name.to_owned()).chain(values).collect());
    }

    fn drop_undefined_columns(&mut self) {
        for column in (0..self.header.len()).rev() {
            if self.rows.iter().all(|row| [UNDEFINED, ""].contains(&row[column].as_str())) {
                self.header.remove(column);
                self.rows.iter_mut().for_each(|row| drop(row.remove(column)));
                self.names -= usize::from(column < self.names);
            }
        }
    }

    /// Whether a cell only repeats the names above it and to its left, and so is left blank.
    fn repeats(&self, row: &usize, column: &usize) -> bool {
        let (row, column) = (*row, *column);
        row > 0
            && column + 1 < self.names
            && self.rows[row][..=column] == self.rows[row - 1][..=column]
    }

    fn tab_separated(&self) -> Vec<u8> {
        let mut writer = Writer::new(&self.header);
        for row in &self.rows {
            let cells = row.iter().map(|cell| Some(cell).filter(|cell| *cell != UNDEFINED));
            cells.fold(&mut writer, |writer, cell| writer.cell(cell)).end_row();
        }
        writer.finish()
    }
}

impl Page {
    pub fn new(title: String, description: Option<String>, byline: String) -> Self {
        Self { title, description, byline, sections: Vec::new(), figures: 0, tables: 0 }
    }

    /// Starts a section. One that stays empty is not printed.
    pub fn section(&mut self, heading: impl Into<String>) {
        self.close_section();
        self.sections.push(Section { heading: heading.into(), blocks: Vec::new() });
    }

    /// One that nothing follows is not printed.
    pub fn subheading(&mut self, heading: impl Into<String>) {
        self.close_subsection();
        self.push(Block::Subheading(heading.into()));
    }

    fn close_subsection(&mut self) {
        if let Some(section) = self.sections.last_mut() {
            section.blocks.pop_if(|block| matches!(block, Block::Subheading(_)));
        }
    }

    fn close_section(&mut self) {
        self.close_subsection();
        self.sections.pop_if(|section| section.blocks.is_empty());
    }

    fn push(&mut self, block: Block) {
        self.sections.last_mut().expect("a section has been started").blocks.push(block);
    }

    pub fn finding(&mut self, text: String) {
        self.push(Block::Finding(Prose(text)));
    }

    pub fn paragraph(&mut self, text: String) {
        if !text.is_empty() {
            self.push(Block::Paragraph(Prose(text)));
        }
    }

    pub fn warnings(&mut self, warnings: Vec<String>) {
        if !warnings.is_empty() {
            self.push(Block::Warnings(warnings.into_iter().map(Prose).collect()));
        }
    }

    pub fn references(&mut self, references: Vec<&'static str>) {
        self.push(Block::References(references));
    }

    /// `name` becomes the file's, with dots between its parts. Without `svg` there is no figure.
    pub fn figure(&mut self, name: &[&str], svg: Option<String>, title: &str, notes: &str) {
        let Some(svg) = svg else { return };
        self.figures += 1;
        let file = self.unused_path("figures", name, "svg");
        self.push(Block::Figure(Caption::new(self.figures, file, title, notes), svg));
    }

    /// As [`Self::figure`]. Columns with no value are left out, as is a table with no rows.
    pub fn table(&mut self, name: &[&str], mut table: Table, title: &str, notes: &str) {
        if table.rows.is_empty() {
            return;
        }
        table.drop_undefined_columns();
        self.tables += 1;
        let file = self.unused_path("tables", name, "tsv");
        self.push(Block::Table(Caption::new(self.tables, file, title, notes), table));
    }

    fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.sections.iter().flat_map(|section| &section.blocks)
    }

    /// Names that differ only in their dots, or in case, would otherwise share a file.
    fn unused_path(&self, folder: &str, name: &[&str], extension: &str) -> String {
        let parts: Vec<&str> = name.iter().copied().filter(|part| !part.is_empty()).collect();
        let stem = file_name(&parts.join("."));
        let path = format!("{folder}/{stem}.{extension}");
        let is_taken = self.blocks().any(|block| {
            matches!(block, Block::Figure(caption, _) | Block::Table(caption, _)
                if caption.file.to_lowercase() == path.to_lowercase())
        });
        let serial = self.figures + self.tables;
        if is_taken { format!("{folder}/{stem}~{serial}.{extension}") } else { path }
    }

    /// Each file's path in the results folder, and its contents.
    pub fn files(mut self) -> askama::Result<Vec<(String, Vec<u8>)>> {
        self.close_section();
        let file = |block: &Block| match block {
            Block::Figure(caption, svg) => Some((caption.file.clone(), svg.clone().into_bytes())),
            Block::Table(caption, table) => Some((caption.file.clone(), table.tab_separated())),
            _ => None,
        };
        let page = ("report.html".to_owned(), self.render()?.into_bytes());
        Ok(self.blocks().filter_map(file).chain([page]).collect())
    }
}

impl Caption {
    fn new(number: usize, file: String, title: &str, notes: &str) -> Self {
        Self { number, file, title: Prose(title.to_owned()), notes: Prose(notes.to_owned()) }
    }
}
