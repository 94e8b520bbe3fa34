//! The report as a sequence of blocks, and the files that it becomes.

use askama::Template;
use indexmap::IndexSet;
use orchestrator_tables::{Writer, file_name};

use crate::text::{Prose, UNDEFINED};

/// The folders of the figures and of the tables.
pub const FOLDERS: [&str; 2] = ["figures", "tables"];

#[derive(Template)]
#[template(path = "report.html")]
pub struct Page {
    title: String,
    description: Option<String>,
    byline: String,
    /// Whether each caption links to its figure or table as a file.
    has_attachments: bool,
    sections: Vec<Section>,
    /// Whether new sections belong to the supplement, where each is folded away.
    in_supplement: bool,
    /// The supplement counts its figures and tables afresh.
    figures: usize,
    tables: usize,
    /// These are in the order of their first citation.
    references: IndexSet<String>,
    /// How many of the references have been printed.
    listed: usize,
}

struct Section {
    heading: String,
    is_folded: bool,
    blocks: Vec<Block>,
}

enum Block {
    Subheading(String),
    Question(Prose),
    Finding(Prose),
    Paragraph(Prose),
    Warnings(Vec<Prose>),
    /// The number of the first stands beside the list.
    References(usize, Vec<String>),
    Figure(Caption, String),
    Table(Caption, Table),
}

struct Caption {
    number: String,
    /// The same figure or table is also the file at this path.
    file: String,
    title: Prose,
    notes: Prose,
}

/// The cells of a table are text, as it is printed.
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

    /// Few numbers would stand too far from their names if the table filled the page.
    fn is_narrow(&self) -> bool {
        self.names == 1 && self.header.len() <= 4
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
        Self {
            title,
            description,
            byline,
            has_attachments: false,
            sections: Vec::new(),
            in_supplement: false,
            figures: 0,
            tables: 0,
            references: IndexSet::new(),
            listed: 0,
        }
    }

    /// Ends the short report. The sections that follow are its supplement.
    pub fn start_supplement(&mut self) {
        (self.in_supplement, self.figures, self.tables) = (true, 0, 0);
    }

    /// Starts a section. One that stays empty is not printed.
    pub fn section(&mut self, heading: impl Into<String>) {
        self.close_section();
        let (heading, is_folded) = (heading.into(), self.in_supplement);
        self.sections.push(Section { heading, is_folded, blocks: Vec::new() });
    }

    /// A subheading that nothing follows is not printed.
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

    pub fn question(&mut self, text: String) {
        self.push(Block::Question(Prose(text)));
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

    /// Returns the mark that cites these references, such as ` [2, 5]`.
    pub fn cite<'a>(&mut self, references: impl IntoIterator<Item = &'a str>) -> String {
        let number = |reference: &str| self.references.insert_full(reference.to_owned()).0 + 1;
        let numbers: Vec<String> =
            references.into_iter().map(number).map(|n| n.to_string()).collect();
        if numbers.is_empty() {
            String::new()
        } else {
            format!("\u{a0}[{}]", numbers.join(",\u{a0}"))
        }
    }

    /// Lists the references that have been cited since the last list.
    pub fn references(&mut self) {
        let first = std::mem::replace(&mut self.listed, self.references.len());
        if first < self.listed {
            let references = self.references.iter().skip(first).cloned().collect();
            self.push(Block::References(first + 1, references));
        }
    }

    /// The parts of `name`, joined by dots, name the figure's file. Without `svg` there is no figure.
    pub fn figure(&mut self, name: &[&str], svg: Option<String>, title: &str, notes: &str) {
        let Some(svg) = svg else { return };
        self.figures += 1;
        let file = self.unused_path(FOLDERS[0], name, "svg");
        self.push(Block::Figure(self.caption(self.figures, file, title, notes), svg));
    }

    /// `name` works as in [`Self::figure`]. Columns with no value are left out, as is a table with no rows.
    pub fn table(&mut self, name: &[&str], mut table: Table, title: &str, notes: &str) {
        if table.rows.is_empty() {
            return;
        }
        table.drop_undefined_columns();
        self.tables += 1;
        let file = self.unused_path(FOLDERS[1], name, "tsv");
        self.push(Block::Table(self.caption(self.tables, file, title, notes), table));
    }

    fn caption(&self, count: usize, file: String, title: &str, notes: &str) -> Caption {
        let number = format!("{}{count}", if self.in_supplement { "S" } else { "" });
        Caption { number, file, title: Prose(title.to_owned()), notes: Prose(notes.to_owned()) }
    }

    fn blocks(&self) -> impl Iterator<Item = &Block> {
        self.sections.iter().flat_map(|section| &section.blocks)
    }

    /// Tells whether the figure of this name is on the page already.
    pub fn has_figure(&self, name: &[&str]) -> bool {
        let path = format!("{}/{}.svg", FOLDERS[0], stem(name));
        self.blocks()
            .any(|block| matches!(block, Block::Figure(caption, _) if caption.file == path))
    }

    /// Names that differ only in their dots, or in case, would otherwise share a file.
    fn unused_path(&self, folder: &str, name: &[&str], extension: &str) -> String {
        let stem = stem(name);
        let path = format!("{folder}/{stem}.{extension}");
        let is_taken = self.blocks().any(|block| {
            matches!(block, Block::Figure(caption, _) | Block::Table(caption, _)
                if caption.file.to_lowercase() == path.to_lowercase())
        });
        let serial = self.blocks().count();
        if is_taken { format!("{folder}/{stem}~{serial}.{extension}") } else { path }
    }

    /// Returns each figure and table as a file with its path, and makes the captions link to them.
    pub fn attachments(&mut self) -> Vec<(String, Vec<u8>)> {
        self.has_attachments = true;
        let file = |block: &Block| match block {
            Block::Figure(caption, svg) => Some((caption.file.clone(), svg.clone().into_bytes())),
            Block::Table(caption, table) => Some((caption.file.clone(), table.tab_separated())),
            _ => None,
        };
        self.blocks().filter_map(file).collect()
    }

    pub fn html(&mut self) -> askama::Result<String> {
        self.close_section();
        self.render()
    }

    /// Whether the section at this index is the first of the supplement.
    fn opens_supplement(&self, index: &usize) -> bool {
        self.sections.iter().position(|section| section.is_folded) == Some(*index)
    }
}

fn stem(name: &[&str]) -> String {
    let parts: Vec<&str> = name.iter().copied().filter(|part| !part.is_empty()).collect();
    file_name(&parts.join("."))
}
