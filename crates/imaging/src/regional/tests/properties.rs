//! Tests random values and names under every writer.

use ndarray::{Array2, Axis};
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::writers::{BARE_LISTS, CHECKED, Header, Index, NUMBERED_LISTS, OTHERS, Writer};
use super::{Arrangement, Series, Square, atlas, names_of, series, spelled};
use crate::atlas::{KnownRegions, RegionNames};

const SEEDS: u64 = 300;

fn writers() -> impl Iterator<Item = Writer> {
    CHECKED.into_iter().map(|(_, writer)| writer).chain(OTHERS)
}

/// Draws labels in ascending order, and a name for each.
fn regions(random: &mut ChaCha8Rng, count: usize) -> (Vec<i64>, Vec<String>) {
    let (mut label, step) = (*[0, 2000].choose(random).unwrap(), *[1, 40].choose(random).unwrap());
    let labels = (0..count).map(|_| {
        label += random.random_range(1..=step);
        label
    });
    let labels = labels.collect();
    let name = |at: usize| {
        let stem = format!("Gyrus{}", char::from(b'A' + at as u8));
        let side = ["", "Left ", "7Networks_"].choose(random).unwrap();
        let end = ["", " L", " 9", " (1,55,-3)", ", anterior division"].choose(random).unwrap();
        format!("{side}{stem}{end}")
    };
    (labels, (0..count).map(name).collect())
}

/// Returns the file of a writer, with the regions in a random order if it says which they are.
fn write(
    random: &mut ChaCha8Rng,
    writer: &Writer,
    values: &Array2<f64>,
    (labels, names): &(Vec<i64>, Vec<String>),
    axes: &[Axis],
) -> String {
    let mut order: Vec<usize> = (0..labels.len()).collect();
    if matches!(writer.header, Header::Labels(..)) && random.random_bool(0.5) {
        order.shuffle(random);
    }
    let values = axes.iter().fold(values.clone(), |values, &axis| values.select(axis, &order));
    writer.write(&values, &order.iter().map(|&at| labels[at]).collect::<Vec<_>>(), names)
}

#[test]
fn a_series_reads_back_the_same_or_is_in_doubt() {
    for seed in 0..SEEDS {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let (volumes, count) = (random.random_range(14..40), random.random_range(3..12));
        let (regions, is_whole) = (regions(random, count), random.random_bool(0.3));
        let level = *[0.0, 900.0].choose(random).unwrap();
        let steps = if is_whole { 1.0 } else { 1000.0 };
        let mut values = Array2::from_shape_simple_fn((volumes, count), || {
            ((level + 30.0 * random.sample::<f64, _>(StandardNormal)) * steps).round() / steps + 0.0
        });
        match random.random_range(0..5) {
            0 => values.row_mut(0).fill(f64::NAN),
            1 => values.column_mut(1).fill(f64::NAN),
            2 => values[[0, random.random_range(0..count)]] = f64::NAN,
            _ => {}
        }
        let atlas = atlas(&regions.0);
        let known =
            KnownRegions { atlas: random.random_bool(0.5).then_some(&atlas), ..Default::default() };
        for writer in writers().filter(|writer| !matches!(writer.index, Index::Regions(_))) {
            let text = write(random, &writer, &values, &regions, &[Axis(1)]);
            let read =
                series(text.as_bytes(), &known).unwrap_or_else(|why| panic!("{why}\n{text}"));
            let measured = |values: &Array2<f64>| {
                spelled(
                    values
                        .rows()
                        .into_iter()
                        .filter(|row| row.iter().any(|v| !v.is_nan()))
                        .map(spelled),
                )
            };
            // Whole numbers under whole numbers are left to other subjects' files to tell.
            let is_open =
                read.first_row.is_some_and(|row| row.is_doubtful || writer.states_regions());
            if is_open {
                assert!(is_whole && (known.atlas.is_none() || !writer.states_regions()), "{text}");
            } else {
                assert_eq!(measured(&read.values), measured(&values), "seed {seed}\n{text}");
                if matches!(writer.header, Header::Labels(..)) {
                    assert!(read.regions.iter().map(|one| &one.label).eq(&regions.0), "{text}");
                }
            }
        }
    }
}

#[test]
fn a_matrix_reads_back_the_same_or_is_in_doubt() {
    for seed in 0..SEEDS {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let count = random.random_range(4..12);
        let (regions, is_whole) = (regions(random, count), random.random_bool(0.5));
        let mut values =
            Array2::from_elem((count, count), *[0.0, 1.0, f64::NAN].choose(random).unwrap());
        let mut expected = Vec::new();
        for (i, j) in (0..count).flat_map(|i| (0..i).map(move |j| (i, j))) {
            let value =
                f64::from(random.random_range(1..999)) / if is_whole { 1.0 } else { 1000.0 };
            let value = if random.random_bool(0.02) { f64::NAN } else { value };
            (values[[i, j]], values[[j, i]]) = (value, value);
            expected.push(value as f32);
        }
        let atlas = atlas(&regions.0);
        let known =
            KnownRegions { atlas: random.random_bool(0.5).then_some(&atlas), ..Default::default() };
        for writer in writers().filter(|writer| writer.index != Index::Bricks) {
            let text = write(random, &writer, &values, &regions, &[Axis(0), Axis(1)]);
            let read = Square::parse("file", text.as_bytes(), &Arrangement::default(), &known);
            let read = read.unwrap_or_else(|why| panic!("{why}\n{text}"));
            if read.first_row.as_ref().is_some_and(|row| row.is_doubtful || writer.states_regions())
            {
                assert!(is_whole && known.atlas.is_none(), "{text}");
            } else {
                let edges = read.edges(false, false).unwrap_or_else(|why| panic!("{why}\n{text}"));
                assert_eq!(spelled(edges), spelled(&expected), "seed {seed}\n{text}");
            }
        }
    }
}

#[test]
fn a_label_list_gives_each_region_its_own_name_or_is_refused() {
    for seed in 0..SEEDS {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let count = random.random_range(4..20);
        let (labels, names) = regions(random, count);
        let absent = random.random_range(0..count);
        let (mut fewer, mut their_names) = (labels.clone(), names.clone());
        (_, _) = (fewer.remove(absent), their_names.remove(absent));
        let bare = BARE_LISTS.map(|(_, write)| (write, false));
        for (write, has_labels) in bare.into_iter().chain(NUMBERED_LISTS.map(|write| (write, true)))
        {
            let text = write(&labels, &names);
            assert_eq!(
                names_of(&labels, &text).map_err(|why| why.to_string()),
                Ok(names.clone()),
                "{text}"
            );
            match names_of(&fewer, &text) {
                Ok(found) => assert_eq!(found, their_names, "{text}"),
                Err(why) => {
                    assert!(!has_labels && why.to_string().contains("cannot be matched"), "{why}")
                }
            }
        }
    }
}

#[test]
fn a_series_with_a_row_for_each_region_is_found_out() {
    for seed in 0..SEEDS / 10 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let (volumes, count) = (random.random_range(60..130), random.random_range(10..200));
        let mut values =
            Array2::from_shape_simple_fn((volumes, count), || random.sample(StandardNormal));
        // Filtered, raw or only centred.
        for mut series in values.columns_mut() {
            match seed % 3 {
                0 => (1..volumes).for_each(|t| series[t] += 0.7 * series[t - 1]),
                1 => series += random.random_range(500.0..900.0),
                _ => series -= series.sum() / volumes as f64,
            }
        }
        let text = |values: ndarray::ArrayView2<f64>| -> String {
            let line = |row: ndarray::ArrayView1<f64>| {
                row.iter().map(|v| format!("{v:.3} ")).collect::<String>() + "\n"
            };
            values.rows().into_iter().map(line).collect()
        };
        let known = KnownRegions::default();
        let upright = series(text(values.view()).as_bytes(), &known).unwrap();
        let turned = text(values.t());
        let error = series(turned.as_bytes(), &known).map(drop).unwrap_err().to_string();
        assert!(upright.is_surely_upright && error.contains("`transpose = true`"), "{error}");
        let stated = Arrangement { transpose: Some(true), ..Arrangement::default() };
        assert_eq!(
            Series::parse("file", turned.as_bytes(), &stated, &known).unwrap().values,
            upright.values
        );
    }
}

#[test]
fn columns_under_the_label_files_names_are_put_in_its_order() {
    let names = RegionNames::parse("list", b"4 Pole\n9 Insula\n11 Cuneus\n").unwrap();
    let known = KnownRegions { names: Some(&names), ..KnownRegions::default() };
    let read = series(b"Cuneus,Pole\n0.5,1.5\n2.5,0.25\n1.5,0.75\n", &known).unwrap();
    assert_eq!((read.regions[0].label, read.values[[0, 0]]), (4, 1.5));
}
