//! Reads FreeSurfer's meshes, curvature files and annotations. All their numbers are big-endian.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read};

use super::LabelTable;
use crate::Error;
use crate::encoding::{Encoding, Number, Stream, shortfall};
use crate::limits::{MAX_VERTICES, MAX_XML_BYTES};

pub(crate) const MESH_SIGNATURE: [u8; 3] = [0xff, 0xff, 0xfe];
pub(crate) const CURVATURE_SIGNATURE: [u8; 3] = [0xff; 3];
/// This limits the bytes of a label's name, a colour table's path or a mesh's comment.
const MAX_TEXT: usize = 4096;

struct Fields<'a>(BufReader<Stream<'a>>);

impl Fields<'_> {
    fn bytes<const N: usize>(&mut self) -> Result<[u8; N], Error> {
        let mut bytes = [0; N];
        self.0
            .read_exact(&mut bytes)
            .map_err(|_| Error::Surface("it ends too early".to_owned()))?;
        Ok(bytes)
    }

    fn integer(&mut self) -> Result<i32, Error> {
        self.bytes().map(i32::from_be_bytes)
    }

    /// Reads how many of `what` follow.
    fn count(&mut self, what: &str, limit: usize) -> Result<usize, Error> {
        let count = self.integer()?;
        let fault =
            || Error::Surface(format!("it claims {count} {what}, and the limit is {limit}"));
        usize::try_from(count).ok().filter(|&count| count <= limit).ok_or_else(fault)
    }

    fn text(&mut self) -> Result<String, Error> {
        let length = self.count("letters in a name", MAX_TEXT)?;
        let bytes = (0..length).map(|_| Ok(self.bytes::<1>()?[0]));
        let bytes = bytes.collect::<Result<Vec<u8>, Error>>()?;
        Ok(String::from_utf8_lossy(&bytes).trim_end_matches('\0').trim().to_owned())
    }

    fn numbers(&mut self, number: Number, count: usize) -> Result<Vec<f32>, Error> {
        let mut values = Vec::new();
        let read =
            Encoding::big_endian(number).read(&mut self.0, count, &mut Vec::new(), &mut values);
        read.map(|()| values).map_err(|cause| shortfall(cause, 4 * count as u64))
    }
}

/// Returns the three coordinates of each vertex, and the three corners of each triangle.
pub(super) fn mesh(stream: Stream) -> Result<(Vec<f32>, Vec<f32>), Error> {
    let mut fields = Fields(BufReader::new(stream));
    fields.bytes::<3>()?;
    // The comment ends in two line breaks.
    for _ in 0..2 {
        fields.0.by_ref().take(MAX_TEXT as u64).skip_until(b'\n').map_err(Error::Unreadable)?;
    }
    let vertices = fields.count("vertices", MAX_VERTICES)?;
    let triangles = fields.count("triangles", 2 * MAX_VERTICES)?;
    Ok((fields.numbers(Number::F32, 3 * vertices)?, fields.numbers(Number::I32, 3 * triangles)?))
}

/// Returns the value of each vertex in a file such as `lh.thickness`.
pub(crate) fn curvature(stream: Stream) -> Result<Vec<f32>, Error> {
    let mut fields = Fields(BufReader::new(stream));
    fields.bytes::<3>()?;
    let vertices = fields.count("vertices", MAX_VERTICES)?;
    let (_triangles, values_per_vertex) = (fields.integer()?, fields.integer()?);
    if values_per_vertex != 1 || vertices == 0 {
        return Err(Error::Surface("it does not hold one value for each vertex".to_owned()));
    }
    fields.numbers(Number::F32, vertices)
}

pub(super) fn encode_curvature(map: &[f32]) -> Vec<u8> {
    // A closed surface without holes has 2V − 4 triangles.
    let counts = [map.len(), (2 * map.len()).saturating_sub(4), 1];
    let counts = counts.into_iter().flat_map(|count| (count as u32).to_be_bytes());
    let values = map.iter().flat_map(|value| value.to_be_bytes());
    CURVATURE_SIGNATURE.into_iter().chain(counts).chain(values).collect()
}

/// An annotation has no signature. It starts with a count, and then the vertices 0 and 1, each
/// before its colour.
pub(crate) fn is_annotation(start: &[u8]) -> bool {
    start.get(4..8) == Some(&[0; 4]) && start.get(12..16) == Some(&[0, 0, 0, 1])
}

/// Returns each vertex's key in the colour table, or −1 if it has none, and that table.
pub(crate) fn annotation(stream: Stream) -> Result<(Vec<f32>, LabelTable), Error> {
    let mut fields = Fields(BufReader::new(stream));
    let vertices = fields.count("vertices", MAX_VERTICES)?;
    let pairs = fields.numbers(Number::I32, 2 * vertices)?;
    if fields.integer().ok() != Some(1) {
        return Err(Error::Surface("the annotation has no colour table".to_owned()));
    }
    let (table, keys) = colour_table(&mut fields)?;
    let mut values = vec![-1.0; vertices];
    for &[vertex, colour] in pairs.as_chunks().0 {
        let value = values.get_mut(vertex as usize).filter(|_| vertex >= 0.0);
        let value = value.ok_or_else(|| Error::Surface(format!("it labels vertex {vertex}")))?;
        // FreeSurfer takes the colour 0 for no label, even if the table has an entry for it.
        match keys.get(&(colour as i32)).filter(|_| colour != 0.0).map(Vec::as_slice) {
            Some(&[key]) => *value = key as f32,
            Some(&[a, b, ..]) => {
                let why =
                    format!("its labels {a} and {b} have one colour, so they cannot be told apart");
                return Err(Error::Surface(why));
            }
            _ => {}
        }
    }
    Ok((values, table))
}

/// Returns the table, and the keys that have each colour.
fn colour_table(fields: &mut Fields) -> Result<(LabelTable, HashMap<i32, Vec<i64>>), Error> {
    const MAX_ENTRIES: usize = MAX_XML_BYTES as usize / MAX_TEXT;
    // The first version starts with its number of entries, and later ones with minus their number.
    let first = fields.integer()?;
    let is_keyed = first == -2;
    if is_keyed {
        let _highest_key = fields.integer()?;
    } else if !(1..=MAX_ENTRIES as i32).contains(&first) {
        return Err(Error::Surface(format!("its colour table starts with {first}")));
    }
    let _path = fields.text()?;
    let entries = if is_keyed { fields.count("labels", MAX_ENTRIES)? } else { first as usize };
    let (mut table, mut keys) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for entry in 0..entries {
        let key = if is_keyed { fields.count("as a label's key", 1 << 23)? } else { entry } as i64;
        table.push((key, fields.text()?));
        let [red, green, blue] = [fields.integer()?, fields.integer()?, fields.integer()?];
        let _transparency = fields.integer()?;
        keys.entry(red | green << 8 | blue << 16).or_default().push(key);
    }
    Ok((table, keys))
}
