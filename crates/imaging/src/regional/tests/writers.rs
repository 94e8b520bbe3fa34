//! Imitations of the programs that write series, matrices and label lists as text.

use ndarray::Array2;

/// This says what stands above the columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Header {
    Absent,
    /// It has a stem, and the number of the first column.
    Count(&'static str, usize),
    /// Each label stands between two texts.
    Labels(&'static str, &'static str),
    Names,
}

/// This says what stands before each row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Index {
    Absent,
    /// It has the heading, unless the header is a cell short, and the number of the first row.
    Count(Option<&'static str>, usize),
    /// It repeats the header, as in a matrix.
    Regions(Option<&'static str>),
    /// It has the file's name and the volume, as 3dROIstats writes them.
    Bricks,
}

#[derive(Clone, Copy, Debug)]
pub struct Writer {
    pub separator: &'static str,
    pub header: Header,
    pub index: Index,
    pub missing: &'static str,
    /// This says whether all names are quoted, as R does it.
    pub quotes: bool,
    /// Spells a number, given whether the table holds only whole ones.
    pub number: fn(f64, bool) -> String,
}

fn python(value: f64, is_integer: bool) -> String {
    if is_integer { value.to_string() } else { format!("{value:?}") }
}

fn scientific(value: f64, digits: usize) -> String {
    let text = format!("{value:.digits$e}");
    let (mantissa, exponent) = text.split_once('e').unwrap();
    format!("{mantissa}e{:+03}", exponent.parse::<i32>().unwrap())
}

const PANDAS: Writer = Writer {
    separator: ",",
    header: Header::Count("", 0),
    index: Index::Count(Some(""), 0),
    missing: "",
    quotes: false,
    number: python,
};
const R: Writer = Writer {
    separator: ",",
    header: Header::Count("V", 1),
    index: Index::Count(Some(""), 1),
    missing: "NA",
    quotes: true,
    number: |value, _| value.to_string(),
};
const NUMPY: Writer = Writer {
    separator: " ",
    header: Header::Absent,
    index: Index::Absent,
    missing: "nan",
    quotes: false,
    number: |value, _| scientific(value, 18),
};
const MATLAB: Writer =
    Writer { missing: "NaN", number: |value, _| format!("{:>16}", scientific(value, 7)), ..NUMPY };
const AFNI: Writer = Writer { separator: "\t", number: |value, _| format!("{value:.6}"), ..NUMPY };
const LABELS: Header = Header::Labels("", "");

/// These writers are compared with the real program's file, whose name they come with.
pub const CHECKED: [(&str, Writer); 6] = [
    ("pandas", PANDAS),
    ("nilearn", Writer { header: Header::Labels("", ".0"), index: Index::Absent, ..PANDAS }),
    (
        "pandas-reset",
        Writer {
            separator: "\t",
            header: Header::Names,
            index: Index::Count(Some("index"), 0),
            missing: "n/a",
            ..PANDAS
        },
    ),
    ("numpy", NUMPY),
    ("r-csv", R),
    ("r-table", Writer { separator: " ", header: LABELS, index: Index::Count(None, 1), ..R }),
];

/// These are the same programs with other options, and MATLAB and AFNI.
pub const OTHERS: [Writer; 19] = [
    Writer { index: Index::Absent, ..PANDAS },
    Writer { header: Header::Absent, ..PANDAS },
    Writer { header: Header::Absent, index: Index::Absent, missing: "n/a", ..PANDAS },
    Writer { header: LABELS, ..PANDAS },
    Writer { header: LABELS, index: Index::Absent, separator: "\t", missing: "n/a", ..PANDAS },
    Writer { header: LABELS, index: Index::Count(Some("Unnamed: 0"), 0), ..PANDAS },
    Writer { header: LABELS, index: Index::Count(Some("time"), 1), ..PANDAS },
    Writer { header: LABELS, index: Index::Regions(Some("")), ..PANDAS },
    Writer { header: Header::Names, index: Index::Regions(Some("region")), ..PANDAS },
    Writer { index: Index::Absent, ..R },
    Writer { header: Header::Labels("X", ""), index: Index::Count(Some("X"), 1), ..R },
    Writer { separator: " ", header: Header::Names, index: Index::Regions(None), ..R },
    Writer { separator: ",", header: LABELS, ..NUMPY },
    MATLAB,
    Writer { separator: "\t", ..MATLAB },
    Writer {
        header: Header::Count("Var", 1),
        index: Index::Absent,
        missing: "NaN",
        quotes: false,
        ..R
    },
    AFNI,
    Writer { header: Header::Labels("#", ""), ..AFNI },
    Writer { header: Header::Labels("Mean_", "  "), index: Index::Bricks, ..AFNI },
];

impl Writer {
    pub fn write(&self, values: &Array2<f64>, labels: &[i64], names: &[String]) -> String {
        let text = |text: &str| match self.quotes || text.contains(self.separator) {
            true => format!("\"{text}\""),
            false => text.to_owned(),
        };
        let heading = |column: usize| match self.header {
            Header::Count(stem, first) => text(&format!("{stem}{}", first + column)),
            Header::Labels(before, after) => text(&format!("{before}{}{after}", labels[column])),
            Header::Names | Header::Absent => text(&names[column]),
        };
        let mut lines: Vec<Vec<String>> = Vec::new();
        if self.header != Header::Absent {
            let corner = match self.index {
                Index::Count(corner, _) | Index::Regions(corner) => corner.map(text),
                Index::Bricks => Some("File\tSub-brick".to_owned()),
                Index::Absent => None,
            };
            lines.push(corner.into_iter().chain((0..values.ncols()).map(heading)).collect());
        }
        let is_integer = values.iter().all(|value| value.fract() == 0.0);
        let cell = |&value: &f64| match value.is_nan() {
            true => self.missing.to_owned(),
            false => (self.number)(value, is_integer),
        };
        for (at, row) in values.rows().into_iter().enumerate() {
            let index = match self.index {
                Index::Count(_, first) => Some(text(&(first + at).to_string())),
                Index::Regions(_) => Some(heading(at)),
                Index::Bricks => Some(format!("rest.nii.gz\t{at}[?]")),
                Index::Absent => None,
            };
            lines.push(index.into_iter().chain(row.iter().map(cell)).collect());
        }
        lines.iter().map(|cells| cells.join(self.separator) + "\n").collect()
    }

    /// Tells whether its files say which region each column is.
    pub fn states_regions(&self) -> bool {
        matches!(self.header, Header::Labels(..) | Header::Names)
    }
}

/// Writes names, and perhaps their labels.
pub type ListWriter = fn(&[i64], &[String]) -> String;

fn lines<T>(items: impl IntoIterator<Item = T>, line: impl Fn(T) -> String) -> String {
    items.into_iter().map(|item| line(item) + "\n").collect()
}

fn csv(name: &str) -> String {
    if name.contains(',') { format!("\"{name}\"") } else { name.to_owned() }
}

/// Lists that give no labels, with the name of the real program's file where there is one.
pub const BARE_LISTS: [(&str, ListWriter); 7] = [
    ("pandas", |_, names| {
        ",0\n".to_owned() + &lines((0..).zip(names), |(at, name)| format!("{at},{}", csv(name)))
    }),
    ("pandas-bare", |_, names| "0\n".to_owned() + &lines(names, |name| csv(name))),
    ("r-csv", |_, names| {
        "\"\",\"x\"\n".to_owned()
            + &lines((1..).zip(names), |(at, name)| format!("\"{at}\",\"{name}\""))
    }),
    ("r-table", |_, names| {
        "\"x\"\n".to_owned() + &lines((1..).zip(names), |(at, name)| format!("\"{at}\" \"{name}\""))
    }),
    ("", |_, names| lines(names, String::clone)),
    ("", |_, names| format!("Background\r\n{}", names.join("\r\n"))),
    ("", |_, names| "name\n".to_owned() + &lines(names, |name| csv(name))),
];

pub const NUMBERED_LISTS: [ListWriter; 7] = [
    |labels, names| lines(labels.iter().zip(names), |(label, name)| format!("{label} {name}")),
    |labels, names| lines(labels.iter().zip(names), |(label, name)| format!("{label}\t{name}")),
    |labels, names| {
        lines(labels.iter().zip(names), |(label, name)| format!("{},{label}", csv(name)))
    },
    |labels, names| {
        let line =
            |(at, (label, name)): (usize, (&i64, &String))| format!("{at},{label}.0,{}", csv(name));
        ",index,name\n".to_owned() + &lines(labels.iter().zip(names).enumerate(), line)
    },
    |labels, names| {
        let line = |(at, (label, name))| format!("\"{at}\" {label} \"{name}\"");
        "\"id\" \"name\"\n".to_owned() + &lines((1..).zip(labels.iter().zip(names)), line)
    },
    // AFNI's label tables, and FreeSurfer's.
    |labels, names| {
        lines(labels.iter().zip(names), |(label, name)| format!("\"{label}\" \"{name}\""))
    },
    |labels, names| {
        let line = |(label, name)| format!("{label:<5} {name:<40} {} 20 30 0", label % 3_i64);
        "# No. Name R G B A\n0 Unknown 0 0 0 0\n".to_owned()
            + &lines(labels.iter().zip(names), line)
    },
];
