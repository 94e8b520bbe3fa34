//! Every command and workflow in the README, the manual and `workflows/` must parse.

use std::path::{Path, PathBuf};

use clap::Parser;
use clap::error::ErrorKind;
use orchestrator_workflow::Workflow;

/// Returns the path and the text of each file with this extension in a folder of the checkout.
fn files(folder: &str, extension: &str) -> Vec<(PathBuf, String)> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(folder);
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let paths = paths.filter(|path| path.extension().is_some_and(|found| found == extension));
    paths.map(|path| (path.clone(), std::fs::read_to_string(path).unwrap())).collect()
}

/// Returns every fenced code block of the manual as its page, its language and its code.
fn blocks() -> Vec<(String, String, String)> {
    let mut blocks = Vec::new();
    for (path, text) in [".", "docs", "deploy"].iter().flat_map(|folder| files(folder, "md")) {
        for (language, code) in
            text.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'))
        {
            blocks.push((
                path.file_name().unwrap().display().to_string(),
                language.to_owned(),
                code.to_owned(),
            ));
        }
    }
    blocks
}

/// Splits a command into words as a shell would, and stops at a pipe, a redirection, a comment or
/// the like.
fn words(command: &str) -> Vec<String> {
    let (mut words, mut quote, mut depth) = (vec![String::new()], None, 0);
    for c in command.chars() {
        let word = words.last_mut().unwrap();
        match (c, quote) {
            ('"' | '\'', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            ('(', None) => depth += 1,
            (')', None) if depth > 0 => depth -= 1,
            ('|' | '>' | '&' | ';' | '#' | ')', None) if depth == 0 => break,
            (' ', None) if depth == 0 => words.push(String::new()),
            _ => word.push(c),
        }
    }
    words.retain(|word| !word.is_empty());
    words
}

#[test]
fn every_command_parses() {
    let (mut commands, mut faults) = (0, Vec::new());
    let exporting: Vec<String> = blocks()
        .into_iter()
        .filter(|(.., code)| code.contains("export ORCHESTRATOR_IDENTITY="))
        .map(|(page, ..)| page)
        .collect();
    for (page, _, code) in blocks()
        .into_iter()
        .filter(|(_, language, _)| ["sh", "bash", "console", ""].contains(&language.as_str()))
    {
        for line in
            code.replace("\\\n", " ").replace("cargo run --release --", "orchestrator").lines()
        {
            let Some((before, command)) = line.split_once("orchestrator ") else { continue };
            if !(before.trim().is_empty() || before == "$ " || before.ends_with("$(")) {
                continue;
            }
            commands += 1;
            let parse = |more: &[&str]| {
                let words = words(command);
                let words = words.iter().map(String::as_str);
                crate::Cli::try_parse_from(
                    ["orchestrator"].into_iter().chain(words).chain(more.iter().copied()),
                )
            };
            let parsed = parse(&[]).or_else(|error| match exporting.contains(&page) {
                true => parse(&["--identity", "exported"]),
                false => Err(error),
            });
            let fault = parsed.err().filter(|error| {
                ![ErrorKind::DisplayHelp, ErrorKind::DisplayVersion].contains(&error.kind())
            });
            faults.extend(fault.map(|error| format!("{page}: {line}\n{error}")));
        }
    }
    assert!(commands >= 5 && faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn every_workflow_parses() {
    const COHORT: &str = "\n[cohort]\ntable = \"t\"\nid = \"id\"\nsite = \"site\"\nlabel = \"dx\"\ncase = 1\ncontrol = 0\n";
    let shipped = files("workflows", "toml")
        .into_iter()
        .map(|(path, text)| (path.display().to_string(), text));
    let quoted = blocks()
        .into_iter()
        .filter(|(_, language, _)| language == "toml")
        .map(|(page, _, code)| (page, code));
    let (mut workflows, mut faults) = (0, Vec::new());
    for (name, text) in shipped.chain(quoted) {
        workflows += 1;
        // An excerpt may refer to blocks that it does not show.
        let is_excerpt = !text.contains("[cohort]");
        let Err(problems) = Workflow::parse(&name, &(text + if is_excerpt { COHORT } else { "" }))
        else {
            continue;
        };
        faults.extend(
            problems
                .0
                .into_iter()
                .filter(|problem| !(is_excerpt && problem.contains("there is no ["))),
        );
    }
    assert!(workflows >= 5 && faults.is_empty(), "{}", faults.join("\n"));
}
