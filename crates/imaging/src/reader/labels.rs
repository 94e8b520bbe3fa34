//! Gives the regions of a surface atlas distinct labels and names.
//!
//! An atlas that has a file for each hemisphere usually numbers and names both alike. Its regions
//! then get FreeSurfer's labels, 1000 + key on the left and 2000 + key on the right, and the names
//! that `aparcstats2table` gives them.

use std::collections::{BTreeMap, BTreeSet};

use crate::Error;
use crate::background::is_background;
use crate::surface::{Hemisphere, LabelTable};

type Names = BTreeMap<i64, String>;

/// Names the labels of a `.dlabel.nii` file. As in Workbench, only `???` is no region.
pub(super) fn of_cifti(values: &mut [f32], table: &LabelTable) -> Result<Names, Error> {
    let mut names: Names = table.iter().cloned().collect();
    if let Some(name) = names.get(&0).filter(|name| !is_background(name) && values.contains(&0.0)) {
        return Err(Error::NamedZero(format!("{name:.80}")));
    }
    names.retain(|&key, name| key != 0 && name != "???");
    for &(key, _) in table.iter().filter(|(key, name)| *key != 0 && name == "???").take(1) {
        values.iter_mut().filter(|value| **value == key as f32).for_each(|value| *value = 0.0);
    }
    Ok(names)
}

/// Relabels each hemisphere's values, with 0 for the medial wall and the unlabelled, and names them.
pub(super) fn of_hemispheres(mut sides: Vec<(Hemisphere, &mut [f32], &LabelTable)>) -> Names {
    let regions: Vec<_> = sides.iter().map(|(_, values, table)| regions(values, table)).collect();
    let numbers: Vec<i64> = regions.iter().flat_map(|own| own.values().map(|it| it.0)).collect();
    let distinct: BTreeSet<i64> = numbers.iter().copied().collect();
    let is_shifted = distinct.len() < numbers.len() || distinct.contains(&0);
    let highest = distinct.last().copied().unwrap_or(0);
    let step = (3..8).map(|power| 10_i64.pow(power)).find(|&step| step > highest).unwrap_or(0);

    let mut names = Names::new();
    for ((side, values, _), regions) in sides.iter_mut().zip(regions) {
        let shift = if is_shifted { step * (*side as i64 + 1) } else { 0 };
        for value in values.iter_mut().filter(|value| value.fract() == 0.0) {
            *value =
                regions.get(&(*value as i64)).map_or(0.0, |(number, _)| (number + shift) as f32);
        }
        for (number, name) in regions.into_values().filter_map(|(it, name)| Some((it, name?))) {
            let states_side = Hemisphere::named_in(name) == Some(*side);
            let name = if states_side { name.clone() } else { format!("{}_{name}", side.prefix()) };
            names.insert(number + shift, name);
        }
    }
    names
}

/// Returns the number and the name of each key in `values` that is a region.
fn regions<'a>(values: &[f32], table: &'a LabelTable) -> BTreeMap<i64, (i64, Option<&'a String>)> {
    // `mris_convert` can take the labels' colours for their keys.
    let has_colours = table.iter().any(|&(key, _)| key >= 1 << 16);
    let listed: BTreeMap<i64, (usize, &String)> =
        table.iter().enumerate().map(|(place, (key, name))| (*key, (place, name))).collect();
    let whole = values.iter().filter(|value| value.fract() == 0.0 && value.abs() < 1e9);
    let keys: BTreeSet<i64> = whole.map(|&value| value as i64).collect();
    let region = |key: i64| match listed.get(&key) {
        Some((_, name)) if is_no_cortex(name) => None,
        Some(&(place, name)) => Some((if has_colours { place as i64 } else { key }, Some(name))),
        None => (key > 0).then_some((key, None)),
    };
    keys.into_iter().filter_map(|key| Some((key, region(key)?))).collect()
}

/// FreeSurfer's own statistics leave out these labels too.
fn is_no_cortex(name: &str) -> bool {
    let bare = ["L_", "R_", "lh.", "rh."].iter().find_map(|side| name.strip_prefix(side));
    is_background(bare.unwrap_or(name)) || name == "corpuscallosum"
}
