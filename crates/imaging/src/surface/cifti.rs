//! Reads CIFTI-2, which is a NIfTI-2 file that holds a matrix and, as an extension, XML that says
//! what its two dimensions are.
//!
//! The first dimension runs fastest. So a dense series stores one vertex's whole time series after
//! another, where a NIfTI run stores one volume after another.

use std::collections::VecDeque;

use super::{Grayordinates, Hemisphere, LabelTable, Structure, SurfaceFormat, label_table};
use crate::encoding::{Stream, shortfall};
use crate::limits::{MAX_REGIONS, MAX_VERTICES, MAX_VOLUMES, MAX_VOXELS, MAX_XML_BYTES};
use crate::nifti::CiftiHeader;
use crate::xml::{Element, malformed};
use crate::{Error, Grid};

/// NIfTI registers CIFTI's XML under this extension code.
pub(super) const EXTENSION_CODE: u32 = 32;
/// CIFTI-2 defines 32 structures, of which each may have both vertices and voxels.
const MAX_STRUCTURES: usize = 64;
/// So many rows are turned into volumes at once. They stay in the processor's cache.
const ROWS: usize = 64;

pub(crate) struct Cifti<'a> {
    header: CiftiHeader,
    stream: Stream<'a>,
    pub dimensions: [Dimension; 2],
    /// These are the volumes that have not been taken yet, once the matrix has been read.
    volumes: Option<VecDeque<Vec<f32>>>,
}

#[derive(Clone)]
pub(crate) enum Dimension {
    /// The step is in seconds, if it is a time.
    Series(Option<f64>),
    Scalars,
    Labels(Vec<LabelTable>),
    Parcels(Vec<String>),
    /// The list gives the position of each row, unless the rows are in order.
    Dense(Grayordinates, Option<Vec<u32>>),
}

impl<'a> Cifti<'a> {
    /// Reads the XML from a stream that stands just after the NIfTI header.
    pub fn open(header: CiftiHeader, mut stream: Stream<'a>) -> Result<Self, Error> {
        let root = Element::parse(&extension(&header, &mut stream)?)?;
        if !root.attribute("Version").is_some_and(|version| version.starts_with('2')) {
            return Err(Error::OtherFormat(
                "not of version 2 of CIFTI; convert it with `wb_command -file-convert \
                 -cifti-version-convert`",
            ));
        }
        let maps = root.descendants_named("MatrixIndicesMap");
        let dimension = |axis: usize| {
            let applies = |map: &&&Element| {
                let axes = map.attribute("AppliesToMatrixDimension").unwrap_or_default();
                axes.split(',').any(|own| own.trim().parse() == Ok(axis))
            };
            let map = maps.iter().find(applies);
            let map = map.ok_or_else(|| malformed(format!("dimension {axis} is not described")))?;
            Dimension::parse(map, header.lengths[axis])
        };
        Ok(Self { dimensions: [dimension(0)?, dimension(1)?], header, stream, volumes: None })
    }

    /// Returns the length of the first dimension, which counts maps or time points.
    pub fn columns(&self) -> usize {
        self.header.lengths[0]
    }

    fn promised(&self) -> u64 {
        let [columns, rows] = self.header.lengths;
        columns as u64 * rows as u64 * self.header.encoding.size() as u64
    }

    pub fn check_size(&self, size: u64) -> Result<(), Error> {
        self.stream.check_size(size, self.promised())
    }

    /// Gives `each` some whole rows at a time, in the file's order.
    pub fn read_rows(&mut self, each: &mut dyn FnMut(&[f32])) -> Result<(), Error> {
        let ([columns, rows], promised) = (self.header.lengths, self.promised());
        let at_once = ROWS.max((16 << 10) / columns);
        let (mut block, mut values) = (Vec::new(), Vec::new());
        for start in (0..rows).step_by(at_once) {
            let count = columns * at_once.min(rows - start);
            let read =
                self.header.encoding.replace(&mut self.stream, count, &mut block, &mut values);
            read.map_err(|cause| shortfall(cause, promised))?;
            each(&values);
        }
        self.stream.drain().map_err(|cause| shortfall(cause, promised))
    }

    /// Gives `each` the position and the whole series of one vertex or voxel after another.
    pub fn read_series(&mut self, each: &mut dyn FnMut(usize, &[f32])) -> Result<(), Error> {
        let (positions, columns, mut row) = (self.positions().cloned(), self.columns(), 0);
        self.read_rows(&mut |rows| {
            for series in rows.chunks_exact(columns) {
                each(positions.as_ref().map_or(row, |positions| positions[row] as usize), series);
                row += 1;
            }
        })
    }

    /// The first call reads the whole matrix.
    pub fn append_volume(&mut self, values: &mut Vec<f32>) -> Result<(), Error> {
        if self.volumes.is_none() {
            self.volumes = Some(self.read_volumes()?.into());
        }
        let volume = self.volumes.as_mut().and_then(VecDeque::pop_front).unwrap_or_default();
        let start = values.len();
        match self.positions() {
            None if start == 0 => *values = volume,
            None => values.extend(volume),
            Some(positions) => {
                values.resize(start + volume.len(), 0.0);
                positions.iter().zip(volume).for_each(|(&at, it)| values[start + at as usize] = it);
            }
        }
        Ok(())
    }

    fn read_volumes(&mut self) -> Result<Vec<Vec<f32>>, Error> {
        let [columns, rows] = self.header.lengths;
        let mut volumes = vec![Vec::new(); columns];
        self.read_rows(&mut |values| {
            for (column, volume) in volumes.iter_mut().enumerate() {
                // The whole is reserved only once a part has arrived, in case the header lies.
                if volume.len() >= rows / 32 {
                    volume.reserve_exact(rows - volume.len());
                }
                volume.extend(values.chunks_exact(columns).map(|row| row[column]));
            }
        })?;
        Ok(volumes)
    }

    fn positions(&self) -> Option<&Vec<u32>> {
        if let Dimension::Dense(_, positions) = &self.dimensions[1] {
            positions.as_ref()
        } else {
            None
        }
    }
}

/// Takes everything up to the matrix from `stream`, and returns the XML in it.
fn extension(header: &CiftiHeader, stream: &mut Stream) -> Result<Vec<u8>, Error> {
    if header.gap > MAX_XML_BYTES {
        return Err(Error::Header(format!("it claims {} bytes of extensions", header.gap)));
    }
    let bytes = stream.header_bytes(header.gap as usize)?;
    if bytes.len() < header.gap as usize {
        return Err(Error::TruncatedHeader);
    }
    let integer = if header.encoding.big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
    // Four flags come first. Each extension then has its whole size, its code and its contents.
    let mut rest = bytes.get(4..).unwrap_or_default();
    while let [size, code, ..] = rest.as_chunks().0 {
        let Some(contents) = rest.get(8..integer(*size) as usize) else { break };
        if integer(*code) == EXTENSION_CODE {
            return Ok(contents.to_vec());
        }
        rest = &rest[8 + contents.len()..];
    }
    Err(Error::Header("it lacks the extension that describes a CIFTI matrix".to_owned()))
}

impl Dimension {
    /// `length` is what the NIfTI header says of this dimension.
    fn parse(map: &Element, length: usize) -> Result<Self, Error> {
        let kind = map.attribute("IndicesMapToDataType").unwrap_or_default();
        let named_maps = || map.children_named("NamedMap");
        let (dimension, count, limit) = match kind.trim_start_matches("CIFTI_INDEX_TYPE_") {
            "SERIES" => {
                let step: f64 = map.required("SeriesStep")?;
                let scale = 10_f64.powi(map.required("SeriesExponent").unwrap_or(0));
                let seconds =
                    (map.attribute("SeriesUnit") == Some("SECOND")).then_some(step * scale);
                (Self::Series(seconds), map.required("NumberOfSeriesPoints")?, MAX_VOLUMES)
            }
            "SCALARS" => (Self::Scalars, named_maps().count(), MAX_VOLUMES),
            "LABELS" => {
                let table =
                    |map: &Element| map.child("LabelTable").map_or(Ok(Vec::new()), label_table);
                let tables: Vec<_> = named_maps().map(table).collect::<Result<_, _>>()?;
                (Self::Labels(tables), named_maps().count(), MAX_VOLUMES)
            }
            "PARCELS" => {
                let names = map.children_named("Parcel").map(|parcel| parcel.required("Name"));
                let names: Vec<String> = names.collect::<Result<_, _>>()?;
                let count = names.len();
                (Self::Parcels(names), count, MAX_REGIONS)
            }
            "BRAIN_MODELS" => {
                let (members, positions) = brain_models(map)?;
                let count = members.count();
                let is_in_order = positions.iter().copied().eq(0..count as u32);
                (
                    Self::Dense(members, Some(positions).filter(|_| !is_in_order)),
                    count,
                    MAX_VERTICES,
                )
            }
            other => return Err(malformed(format!("a dimension is of the type `{other}`"))),
        };
        if count != length {
            let why = format!("it claims {length} rows or columns, but its XML describes {count}");
            return Err(Error::Header(why));
        }
        if count > limit {
            return Err(Error::Header(format!(
                "a dimension of {count} is past the limit of {limit}"
            )));
        }
        Ok(dimension)
    }
}

/// This holds one `<BrainModel>`: a structure's members in the file's order, and its first row.
struct BrainModel<'a> {
    name: &'a str,
    mesh_size: Option<usize>,
    members: Vec<u32>,
    first_row: usize,
}

/// Returns the grayordinates, and the position among them of each of the file's rows.
fn brain_models(map: &Element) -> Result<(Grayordinates, Vec<u32>), Error> {
    let grid = map.child("Volume").map(volume).transpose()?;
    let elements = map.children_named("BrainModel").take(MAX_STRUCTURES);
    let mut models: Vec<BrainModel> =
        elements.map(|it| BrainModel::parse(it, grid.as_ref())).collect::<Result<_, _>>()?;
    let is_cortex = |name: &str| Hemisphere::BOTH.iter().any(|side| side.structure() == name);
    models.sort_by_key(|model| (!is_cortex(model.name), model.name));
    if let Some(pair) = models.windows(2).find(|pair| pair[0].name == pair[1].name) {
        return Err(malformed(format!("it has two brain models for {}", pair[0].name)));
    }
    let mut rows = vec![None; models.iter().map(|model| model.members.len()).sum()];
    let (mut structures, mut next) = (Vec::new(), 0);
    for BrainModel { name, mesh_size, members, first_row } in models {
        let mut sorted: Vec<(u32, usize)> = members.into_iter().zip(first_row..).collect();
        sorted.sort_unstable();
        if sorted.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err(malformed(format!("{name} lists a vertex or voxel twice")));
        }
        for &(_, row) in &sorted {
            rows.get_mut(row).into_iter().for_each(|position| *position = Some(next));
            next += 1;
        }
        structures.push(Structure::new(name, mesh_size, sorted.iter().map(|&(member, _)| member)));
    }
    let positions = rows.into_iter().collect::<Option<_>>();
    let positions = positions.ok_or_else(|| malformed("its brain models overlap or leave gaps"))?;
    let grid = grid.filter(|_| structures.iter().any(|it| it.mesh_size.is_none()));
    Ok((Grayordinates { structures, grid, format: SurfaceFormat::Cifti }, positions))
}

impl<'a> BrainModel<'a> {
    fn parse(element: &'a Element, grid: Option<&Grid>) -> Result<Self, Error> {
        let name = element.attribute("BrainStructure").unwrap_or_default();
        let name = name.trim_start_matches("CIFTI_STRUCTURE_");
        let fault = |what: &str| malformed(format!("the brain model {name} {what}"));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_uppercase() || byte == b'_') {
            return Err(fault("is no structure of CIFTI's"));
        }
        let count = element.required::<usize>("IndexCount")?.min(MAX_VERTICES + 1);
        let indices = |list: &str, limit: usize| -> Result<Vec<u32>, Error> {
            element.child(list).ok_or_else(|| fault("lists no indices"))?.numbers(limit + 1)
        };
        let is_surface = element.attribute("ModelType") == Some("CIFTI_MODEL_TYPE_SURFACE");
        let (mesh_size, members): (_, Option<Vec<u32>>) = if is_surface {
            let size: usize = element.required("SurfaceNumberOfVertices")?;
            if size > MAX_VERTICES {
                return Err(Error::TooManyVertices { vertices: size, volumes: 1 });
            }
            let vertices = indices("VertexIndices", count)?;
            (Some(size), Some(vertices).filter(|all| all.iter().all(|&it| (it as usize) < size)))
        } else {
            let grid = grid.ok_or_else(|| fault("has voxels, but the file has no <Volume>"))?;
            let offset = |voxel: &[u32]| {
                let voxel = <[u32; 3]>::try_from(voxel).ok()?.map(|index| index as usize);
                (0..3).all(|axis| voxel[axis] < grid.shape[axis]).then(|| grid.offset(voxel) as u32)
            };
            (None, indices("VoxelIndicesIJK", 3 * count)?.chunks(3).map(offset).collect())
        };
        let members = members.ok_or_else(|| fault("lists an index outside its mesh or grid"))?;
        if members.len() != count || count == 0 {
            return Err(fault("does not list as many indices as it claims"));
        }
        let first_row = element.required::<u32>("IndexOffset")? as usize;
        Ok(Self { name, mesh_size, members, first_row })
    }
}

fn volume(element: &Element) -> Result<Grid, Error> {
    let fault = || malformed("its <Volume> places no voxel in space");
    let lengths = element.attribute("VolumeDimensions").unwrap_or_default().split(',');
    let lengths: Option<Vec<usize>> =
        lengths.map(|it| it.trim().parse::<u16>().ok().map(usize::from)).collect();
    let shape: [usize; 3] = lengths.and_then(|it| it.try_into().ok()).ok_or_else(fault)?;
    let matrix = element.child("TransformationMatrixVoxelIndicesIJKtoXYZ").ok_or_else(fault)?;
    let millimetres =
        10_f64.powi(matrix.required::<i8>("MeterExponent").map_or(0, |it| i32::from(it) + 3));
    let numbers: [f64; 16] = matrix.numbers(17)?.try_into().map_err(|_| fault())?;
    let affine =
        [0, 4, 8].map(|row| [0, 1, 2, 3].map(|column| numbers[row + column] * millimetres));
    let grid = Grid { shape, affine };
    if grid.is_placed() && (1..=MAX_VOXELS).contains(&grid.voxels()) {
        Ok(grid)
    } else {
        Err(fault())
    }
}
