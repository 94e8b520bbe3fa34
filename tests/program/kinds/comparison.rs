//! Compares two outputs of a task: their numbers within a tolerance, and all else exactly.
//!
//! The arithmetic chooses its instructions by processor, so the last digits differ between machines.
//! An output is MessagePack, gzip, text, a NIfTI image or bare numbers, and these may nest.

use std::io::Read;

use flate2::read::GzDecoder;
use rmpv::Value;

/// The SVM stops at about this precision, and tables print few more digits.
const TOLERANCE: f64 = 1e-3;
const NIFTI_HEADER_BYTES: usize = 352;

/// Each number that was expected comes with the one that was found.
type Pairs = Vec<(f64, f64)>;

/// Describes how `found` differs from `expected`, unless rounding explains it.
pub fn change(expected: &[u8], found: &[u8]) -> Option<String> {
    let mut pairs = Pairs::new();
    if !pair_bytes(expected, found, &mut pairs) {
        return Some("something other than a number's value differs".to_owned());
    }
    // A number near zero may be all that is left of large ones, so it is judged by the typical size.
    let sizes = pairs.iter().map(|(expected, _)| expected.abs()).filter(|size| size.is_normal());
    let mut sizes: Vec<f64> = sizes.collect();
    sizes.sort_by(f64::total_cmp);
    let typical = sizes.get(sizes.len() / 2).copied().unwrap_or(0.0);
    let agree = |&(expected, found): &(f64, f64)| {
        expected == found
            || (expected.is_nan() && found.is_nan())
            || (expected - found).abs() <= TOLERANCE * expected.abs().max(typical)
    };
    let (expected, found) = pairs.into_iter().find(|pair| !agree(pair))?;
    Some(format!("{expected} has become {found}"))
}

/// Returns whether the two agree in all but the numbers, which are added to `pairs`.
fn pair_bytes(expected: &[u8], found: &[u8], pairs: &mut Pairs) -> bool {
    if expected == found {
        return true;
    }
    if let (Some(expected), Some(found)) = (inflated(expected), inflated(found)) {
        return pair_bytes(&expected, &found, pairs);
    }
    if let (Some(expected), Some(found)) = (decoded(expected), decoded(found)) {
        return pair_values(&expected, &found, pairs);
    }
    if let (Ok(expected), Ok(found)) = (str::from_utf8(expected), str::from_utf8(found))
        && !expected.contains('\0')
    {
        return pair_texts(expected, found, pairs);
    }
    if expected.len() != found.len() {
        return false;
    }
    if expected.get(NIFTI_HEADER_BYTES - 8..).is_some_and(|rest| rest.starts_with(b"n+1\0")) {
        let [expected, found] = [expected, found].map(|image| image.split_at(NIFTI_HEADER_BYTES));
        return expected.0 == found.0 && pair_bytes(expected.1, found.1, pairs);
    }
    pair_arrays(expected, found, pairs)
}

fn pair_values(expected: &Value, found: &Value, pairs: &mut Pairs) -> bool {
    match (expected, found) {
        (Value::F32(_) | Value::F64(_), Value::F32(_) | Value::F64(_)) => {
            pairs.extend(expected.as_f64().zip(found.as_f64()));
            true
        }
        (Value::Binary(expected), Value::Binary(found)) => pair_bytes(expected, found, pairs),
        (Value::String(expected), Value::String(found)) => {
            pair_bytes(expected.as_bytes(), found.as_bytes(), pairs)
        }
        (Value::Array(expected), Value::Array(found)) => {
            expected.len() == found.len()
                && expected.iter().zip(found).all(|(ours, theirs)| pair_values(ours, theirs, pairs))
        }
        (Value::Map(expected), Value::Map(found)) => {
            // A file's stamp holds its inode and its times, which are new in every sandbox.
            let agree = |((key, ours), (other, theirs)): (&(Value, Value), &(Value, Value))| {
                key == other && (key.as_str() == Some("stamp") || pair_values(ours, theirs, pairs))
            };
            expected.len() == found.len() && expected.iter().zip(found).all(agree)
        }
        _ => expected == found,
    }
}

fn pair_texts(expected: &str, found: &str, pairs: &mut Pairs) -> bool {
    let [expected, found] =
        [expected, found].map(|text| text.split(['\t', '\n', ' ', ',']).collect::<Vec<_>>());
    let agree = |(ours, theirs): (&&str, &&str)| match (ours.parse(), theirs.parse()) {
        (Ok(ours), Ok(theirs)) => {
            pairs.push((ours, theirs));
            true
        }
        _ => ours == theirs,
    };
    expected.len() == found.len() && expected.iter().zip(&found).all(agree)
}

/// Bare numbers are single precision if all are plausible so. The halves of doubles seldom are.
fn pair_arrays(expected: &[u8], found: &[u8], pairs: &mut Pairs) -> bool {
    let singles = |bytes: &[u8]| -> Vec<f64> {
        bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word).into()).collect()
    };
    let doubles = |bytes: &[u8]| -> Vec<f64> {
        bytes.as_chunks().0.iter().map(|&word| f64::from_le_bytes(word)).collect()
    };
    let is_plausible = |value: &f64| !value.is_normal() || (1e-25..1e10).contains(&value.abs());
    let is_single = !expected.len().is_multiple_of(8) || singles(expected).iter().all(is_plausible);
    let [ours, theirs] =
        [expected, found].map(|bytes| if is_single { singles(bytes) } else { doubles(bytes) });
    pairs.extend(ours.into_iter().zip(theirs));
    expected.len().is_multiple_of(4)
}

fn inflated(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut contents = Vec::new();
    GzDecoder::new(bytes).read_to_end(&mut contents).ok().map(|_| contents)
}

fn decoded(mut bytes: &[u8]) -> Option<Value> {
    let value = rmpv::decode::read_value(&mut bytes).ok()?;
    (bytes.is_empty() && (value.is_map() || value.is_array())).then_some(value)
}

#[test]
fn rounding_passes_in_every_encoding_and_a_change_of_one_percent_does_not() {
    let encodings: [fn(Vec<f64>) -> Vec<u8>; 4] = [
        |values| values.into_iter().flat_map(f64::to_le_bytes).collect(),
        |values| values.into_iter().flat_map(|value| (value as f32).to_le_bytes()).collect(),
        |values| values.iter().flat_map(|value| format!("x\t{value}\n").into_bytes()).collect(),
        |values| {
            let inner = bytes::Bytes::from(rmp_serde::to_vec(&values).unwrap());
            rmp_serde::to_vec(&("folds", inner)).unwrap()
        },
    ];
    for encode in encodings {
        let with = |factor: f64| {
            encode(
                (1..=40)
                    .map(|at| f64::from(at).sqrt() * if at == 21 { factor } else { 1.0 })
                    .collect(),
            )
        };
        assert_eq!(change(&with(1.0), &with(1.0 + 1e-5)), None);
        assert!(change(&with(1.0), &with(1.01)).unwrap().contains("has become"));
    }
    let counts = |count: u8| rmp_serde::to_vec(&[count]).unwrap();
    assert!(change(&counts(3), &counts(4)).is_some());
}
