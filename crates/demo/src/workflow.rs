//! Makes a demo's workflow from the text of the published one, by changing its sizes.

use crate::study::{Change, Protocol};
use crate::{Size, Study};

pub fn text(study: Study, size: Size) -> String {
    let Protocol { text, quick } = study.protocol();
    let reduced = size.pick(" Its searches and tests are smaller than the study's.", "");
    let description = format!(
        "description = \"Synthetic data. Every figure here describes simulated people with a planted \
         disease pattern, and says nothing about any real disorder.{reduced} "
    );
    let mut text = text.replacen("description = \"", &description, 1);
    for change in size.pick(quick, &[]) {
        text = apply(&text, change);
    }
    let name = study.name();
    let smaller =
        size.pick("\n# Sizes are reduced for speed, so start a real analysis from that file.", "");
    format!("# A demo on synthetic data, made from workflows/{name}.toml.{smaller}\n#\n{text}")
}

fn apply(text: &str, &(block, published, quick): &Change) -> String {
    let mut is_inside = false;
    let line = |line: &str| {
        if line.starts_with('[') {
            is_inside = line.starts_with(block);
        }
        if is_inside { line.replace(published, quick) } else { line.to_owned() }
    };
    text.split_inclusive('\n').map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_change_finds_its_place() {
        for study in Study::ALL {
            let Protocol { text: published, quick } = study.protocol();
            let mut changed = published.to_owned();
            for change in quick {
                let next = apply(&changed, change);
                assert_ne!(next, changed, "{study:?}: {change:?}");
                changed = next;
            }
            for size in [Size::Quick, Size::Full] {
                assert!(text(study, size).contains("\ndescription = \"Synthetic data."));
            }
        }
    }
}
