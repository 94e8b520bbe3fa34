//! Tests the readers on files as people save them.

use std::io::Write;

use proptest::prelude::*;

use crate::{Matrix, Table};

fn ages(bytes: &[u8]) -> Result<Vec<(String, Option<f64>)>, String> {
    let read = || -> Result<_, crate::Error> {
        let table = Table::parse("t", bytes)?.with_missing(["-9999"]);
        let (id, age) = (table.column("id")?, table.column("age")?);
        table.rows().map(|row| Ok((row.text(id).to_owned(), row.number(age)?))).collect()
    };
    read().map_err(|error| error.to_string())
}

#[test]
fn every_form_gives_the_clean_result() {
    let clean = "id,age,site\n007,20.5,a\nb,n/a,b\nc,1031,a\n";
    let expected = [("007", Some(20.5)), ("b", None), ("c", Some(1031.0))]
        .map(|(id, age)| (id.to_owned(), age));
    let semicolons = clean.replace(',', ";").replace('.', ",");
    let mut forms: Vec<Vec<u8>> = [
        clean.to_owned(),
        clean.replace(',', "\t"),
        clean.replace(',', "   "),
        clean.replace(',', " , "),
        clean.replace(',', "|"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace('\n', ",\n"),
        clean.replace('\n', "\n,,\n\n"),
        clean.replace("n/a", "-9999.0"),
        clean.replace("n/a", ""),
        clean.replace("n/a", "NaN"),
        clean.replace("id,age", "ID, Age "),
        clean.replace("1031", "\"1,031.0\""),
        clean.replace("20.5", "\"20,5\""),
        clean.replace("c,", "id,age,site\nc,"),
        format!("\u{feff}{clean}"),
        format!("Our study\n\n{clean}"),
        format!("Our study,,\nExported,2024,\n,,\n{clean}"),
        format!("Exported, today\n{clean}"),
        format!("# one, two, three\n{clean}# the end\n"),
        format!("Ages of all our people\n{}", clean.replace(',', " ")),
        format!("sep=;\n{semicolons}"),
        semicolons,
        ",id,age\n0,007,20.5\n1,b,\n2,c,1031\n".to_owned(),
        "\"id\" \"age\"\n\"1\" \"007\" 20.5\n\"2\" \"b\" NA\n\"3\" \"c\" 1031\n".to_owned(),
    ]
    .map(String::into_bytes)
    .into();
    forms.push(format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect());
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(clean.as_bytes()).unwrap();
    forms.push(gzip.finish().unwrap());
    for form in forms {
        assert_eq!(ages(&form), Ok(expected.to_vec()), "{}", String::from_utf8_lossy(&form));
    }
}

#[test]
fn faults_name_their_line_and_cause() {
    for (bytes, message) in [
        (&b"id,age\r\n\r\na,1\r\nb,old\r\n"[..], "t:4: column `age` holds `old`"),
        (b"id,age\na,1\nb,inf\n", "t:3: column `age` holds `inf`"),
        (b"id,age,x\na,1,2\nb,2\nc,3,4\n", "t:3: this row has 2 cells, but line 1 has 3"),
        (b"id,age\na,1\nb,2,5\nc,3\n", "t:3: this row has 3 cells"),
        (b"id,age\na,1\nb,\"2\nc,3\n", "t:3: a quotation mark"),
        (b"id,age\na,1\nb,2\xa0\n", "t:3: column `age` holds `2\u{fffd}`, in which a character"),
        (b"i\0d\0,\0", "t:1: the encoding"),
        (b"$FL2@(#) IBM SPSS STATISTICS\x02\0\0\0", "t: is an SPSS data file"),
        (b"id,ages\na,1\n", "t:1: there is no column `age`; did you mean `ages`?"),
        (b"id,age,age\na,1,2\n", "t:1: columns 2 and 3 are both called `age`"),
        (b"id,age\na,\"1,031\"\n", "t:2: in column `age`, the mark in `1,031`"),
        (b"id;age\na;987\nb;1.031\n", "t:3: in column `age`, the mark in `1.031`"),
        (b"\n\n", "t: holds no rows"),
    ] {
        let error = ages(bytes).unwrap_err();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn three_decimals_follow_their_column() {
    for (text, value) in [
        ("id;age\na;2,564\nb;2,2\n", 2.564),
        ("id;age\na;2,564\nb;2,201\n", 2.564),
        ("id;age\na;2.564\nb;1.100,5\n", 2564.0),
        ("id,age\na,2.564\nb,\"1,100.5\"\n", 2.564),
    ] {
        assert_eq!(ages(text.as_bytes()).unwrap()[0].1, Some(value), "{text}");
    }
}

#[test]
fn a_hash_does_not_always_start_a_comment() {
    let read = ages(b"id,age\n#1,\n# a note,\nb,2\n").unwrap();
    assert_eq!(read, [("#1".to_owned(), None), ("b".to_owned(), Some(2.0))]);
    for faulty in ["#DIV/0! 2.5\n3 4\n", "1 2.5\n#REF! #REF!\n3 4\n"] {
        let error = Matrix::parse("m", faulty.as_bytes()).unwrap_err().to_string();
        assert!(error.contains("column 1 holds `#"), "{error}");
    }
}

#[test]
fn counters_are_index_columns() {
    let table = Table::parse("t", b",Unnamed: 0,X,x,id\n0,1,1,0.5,7\n").unwrap();
    assert_eq!([0, 1, 2, 3, 4].map(|at| table.is_index(at)), [true, true, true, false, false]);
}

#[test]
fn matrices_come_with_or_without_names() {
    for (text, names) in [
        ("  0.5  1e1  -2  \n 3 4 5\n", None),
        ("Motion\n0,5;10;-2\n3;4;5\n", None),
        ("#2001\t#2002\t#2101\n0.5\t10\t-2\n3\t4\t5\n", Some("2001 2002 2101")),
        ("# a b c\n0.5 10 -2\n3 4 5\n", Some("a b c")),
        (",0,1,2\n0,0.5,10,-2\n1,3,4,5\n", Some("0 1 2")),
        ("a b c\n1 0.5 10 -2\n2 3 4 5\n", Some("a b c")),
        ("region,a,b,c\na,0.5,10,-2\nb,3,4,5\n", Some("a b c")),
    ] {
        let matrix = Matrix::parse("m", text.as_bytes()).unwrap();
        assert_eq!(matrix.values, [0.5, 10.0, -2.0, 3.0, 4.0, 5.0], "{text}");
        assert_eq!(matrix.names.map(|names| names.join(" ")).as_deref(), names, "{text}");
    }
    assert_eq!(Matrix::parse("m", b"0\n0.14 \n\n").unwrap().values, [0.0, 0.14]);
    let error = Matrix::parse("m", b"1 x 3\n4 5 6\n").unwrap_err().to_string();
    assert!(error.starts_with("m:1: column 2 holds `x`"), "{error}");
}

proptest! {
    #[test]
    fn no_text_makes_a_reader_panic(text in "[a1.,;\t \"#\r\n\u{feff}é-]{0,40}") {
        for table in [Table::parse, Table::parse_headerless, Table::parse_result] {
            let Ok(table) = table("t", text.as_bytes()) else { continue };
            for (row, column) in table.rows().flat_map(|row| (0..table.header().len()).map(move |at| (row, at))) {
                prop_assert!(row.number(column).ok().flatten().is_none_or(f64::is_finite));
            }
        }
        if let Ok(matrix) = Matrix::parse("m", text.as_bytes()) {
            prop_assert_eq!(matrix.values.len(), matrix.rows() * matrix.columns);
        }
    }
}

/// Returns a workbook whose sheets hold `rows` from the third line and the second column on. Cells
/// that parse are numbers, unless an apostrophe comes first. A cell `^` is merged with the one
/// above it, and `=` is a formula that was never calculated.
fn workbook(sheets: &[(&str, &[&[&str]])]) -> Vec<u8> {
    const RELATION: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    let mut add = |path: &str, xml: String| {
        archive.start_file(path, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(xml.as_bytes()).unwrap();
    };
    let (mut listed, mut relations) = (String::new(), String::new());
    for (number, (name, rows)) in (1..).zip(sheets) {
        let (mut xml, mut merged) = (String::new(), String::new());
        for (line, cells) in (3..).zip(*rows) {
            xml += &format!("<row r='{line}'>");
            for (column, cell) in ('B'..).zip(*cells) {
                xml += &match cell.parse::<f64>() {
                    Ok(_) => format!("<c r='{column}{line}'><v>{cell}</v></c>"),
                    Err(_) if *cell == "=" => format!("<c r='{column}{line}'><f>1+1</f><v/></c>"),
                    Err(_) if *cell == "^" => {
                        merged +=
                            &format!("<mergeCell ref='{column}{}:{column}{line}'/>", line - 1);
                        String::new()
                    }
                    Err(_) => {
                        let cell = cell.trim_start_matches('\'');
                        format!("<c r='{column}{line}' t='inlineStr'><is><t>{cell}</t></is></c>")
                    }
                };
            }
            xml += "</row>";
        }
        add(
            &format!("xl/worksheets/{number}.xml"),
            format!(
                "<worksheet><sheetData>{xml}</sheetData><mergeCells>{merged}</mergeCells></worksheet>"
            ),
        );
        listed += &format!("<sheet name='{name}' sheetId='{number}' r:id='s{number}'/>");
        relations += &format!(
            "<Relationship Id='s{number}' Type='{RELATION}/worksheet' Target='worksheets/{number}.xml'/>"
        );
    }
    add(
        "xl/workbook.xml",
        format!("<workbook xmlns:r='{RELATION}'><sheets>{listed}</sheets></workbook>"),
    );
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{relations}</Relationships>"));
    add(
        "_rels/.rels",
        format!(
            "<Relationships><Relationship Id='w' Type='{RELATION}/officeDocument' Target='xl/workbook.xml'/></Relationships>"
        ),
    );
    archive.finish().unwrap().into_inner()
}

#[test]
fn workbooks_give_their_one_table_or_ask_for_a_sheet() {
    let people: &[&[&str]] = &[&["Our study"], &["id", "age"], &["50002", "2.564"], &["b", "NA"]];
    let notes: &[&[&str]] = &[&["Read me"], &["Ages are in years."]];
    let read = ages(&workbook(&[("Notes", notes), ("People", people)]));
    assert_eq!(read.unwrap(), [("50002".to_owned(), Some(2.564)), ("b".to_owned(), None)]);

    let two = workbook(&[("One", &[&["a", "b"], &["1", "2"]]), ("Two", people)]);
    assert!(ages(&two).unwrap_err().contains("several sheets (`One`, `Two`)"));
    assert_eq!(Table::parse_sheet("t", &two, Some("two")).unwrap().row(1).line(), 6);
    assert!(ages(&two[..100]).unwrap_err().contains("not a readable spreadsheet"));
}

#[test]
fn an_empty_sheet_is_not_called_absent() {
    let bytes = workbook(&[("Blank", &[]), ("Full", &[&["a", "b"], &["1", "2"]])]);
    let error = |sheet| Table::parse_sheet("t", &bytes, Some(sheet)).unwrap_err().to_string();
    assert_eq!(error("Blank"), "t: holds no rows of data");
    assert!(error("Other").contains("has no sheet `Other`"));
}

#[test]
fn a_true_number_is_never_guessed_again() {
    let read = |cells: [&str; 2]| {
        let read = ages(&workbook(&[("s", &[&["id", "age"], &["a", cells[0]], &["b", cells[1]]])]));
        read.map(|rows| rows.into_iter().filter_map(|(_, age)| age).collect::<Vec<_>>())
    };
    assert_eq!(read(["2.121", "1.234,5"]).unwrap(), [2.121, 1234.5]);
    assert_eq!(read(["2.121", "2,5"]).unwrap(), [2.121, 2.5]);
    assert_eq!(read(["'2.121", "1.234,5"]).unwrap(), [2121.0, 1234.5]);
    assert!(read(["2.5", "1,234"]).unwrap_err().contains("the mark in `1,234`"));
    assert!(read(["2.5", "="]).unwrap_err().starts_with("t:5: column `age` holds a formula"));
}

#[test]
fn a_merged_cell_gives_its_value_to_all_its_rows() {
    let rows: &[&[&str]] = &[&["id", "age"], &["a", "20"], &["b", "^"], &["c", "30"], &["^", "31"]];
    let expected = [("a", 20.0), ("b", 20.0), ("c", 30.0), ("c", 31.0)];
    assert_eq!(
        ages(&workbook(&[("s", rows)])).unwrap(),
        expected.map(|(id, age)| (id.to_owned(), Some(age)))
    );
}
