//! Reads GIFTI 1.0, one data array at a time, and writes maps in it.

use std::io::{BufReader, Read, Write};

use base64::Engine;
use base64::engine::general_purpose::PAD;
use flate2::Compression;
use flate2::bufread::ZlibDecoder;
use flate2::write::ZlibEncoder;

use super::{Hemisphere, LabelTable, MeshArrays, label_table};
use crate::Error;
use crate::encoding::{Encoding, Number, Stream, failure, shortfall};
use crate::limits::{MAX_VERTICES, MAX_VOLUMES, MAX_VOXELS, MAX_XML_BYTES};
use crate::xml::{Element, XmlReader, malformed};

/// No encoding spends more bytes on one value.
const BYTES_PER_VALUE: u64 = 64;

pub(crate) struct Gifti<'a> {
    xml: XmlReader<BufReader<Stream<'a>>>,
    pub hemisphere: Option<Hemisphere>,
    pub labels: LabelTable,
    /// This is the time between arrays in seconds, where the file states it.
    pub time_step: Option<f64>,
    /// The file says that it has this many arrays.
    arrays: usize,
    taken: usize,
    /// This array has been read, and not yet decoded.
    next: Option<Element>,
}

/// These are the maps of a GIFTI file, which has an array for each or one array for all.
pub(crate) struct GiftiMaps<'a> {
    pub file: Gifti<'a>,
    pub vertices: usize,
    pub volumes: usize,
    pub holds_labels: bool,
    columns: usize,
    /// This holds the latest array by rows, and which of its columns comes next.
    array: (Vec<f32>, usize),
}

pub(crate) fn is_xml(start: &[u8]) -> bool {
    start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start().starts_with(b"<")
}

impl<'a> Gifti<'a> {
    /// Reads up to the end of the first array.
    fn open(stream: Stream<'a>) -> Result<Self, Error> {
        let mut xml = XmlReader::new(BufReader::with_capacity(64 << 10, stream));
        let root = xml.start()?.filter(|root| root.name == "GIFTI");
        let root = root.ok_or(Error::OtherFormat("XML, but not GIFTI; give an image"))?;
        let arrays = root.required("NumberOfDataArrays")?;
        let (hemisphere, labels, time_step, next) = Default::default();
        let mut file = Self { xml, hemisphere, labels, time_step, arrays, taken: 0, next };
        file.next = file.read_array()?;
        Ok(file)
    }

    fn read_array(&mut self) -> Result<Option<Element>, Error> {
        while let Some(element) = self.xml.start()? {
            if element.name == "DataArray" {
                let [rows, columns] = shape(&element)?;
                let limit = (1 << 20) + BYTES_PER_VALUE * (rows * columns) as u64;
                let array = self.xml.fill(element, limit)?;
                array.children_named("MetaData").for_each(|metadata| self.note(metadata));
                return Ok(Some(array));
            }
            let element = self.xml.fill(element, MAX_XML_BYTES)?;
            match element.name.as_str() {
                "MetaData" => self.note(&element),
                "LabelTable" => self.labels = label_table(&element)?,
                _ => {}
            }
        }
        Ok(None)
    }

    fn note(&mut self, metadata: &Element) {
        for entry in metadata.children_named("MD") {
            let text = |name: &str| entry.child(name).map_or("", |child| child.text.trim());
            match (text("Name"), text("Value")) {
                ("AnatomicalStructurePrimary", "CortexLeft") => {
                    self.hemisphere = Some(Hemisphere::Left)
                }
                ("AnatomicalStructurePrimary", "CortexRight") => {
                    self.hemisphere = Some(Hemisphere::Right)
                }
                // FreeSurfer writes milliseconds, AFNI writes seconds, and no TR lies near 50.
                ("TimeStep", step) => {
                    let seconds = |step: f64| if step >= 50.0 { step / 1e3 } else { step };
                    self.time_step = step.parse().ok().filter(|&step| step > 0.0).map(seconds);
                }
                _ => {}
            }
        }
    }

    /// Returns the next of the arrays that the file says it has. The last must end the file.
    fn take_array(&mut self) -> Result<Element, Error> {
        let declared = self.arrays;
        let miscount =
            || malformed(format!("it does not hold the {declared} arrays that it claims"));
        let array = match self.next.take() {
            Some(array) => array,
            None => self.read_array()?.ok_or_else(miscount)?,
        };
        self.taken += 1;
        if self.taken == declared {
            if self.read_array()?.is_some() {
                return Err(miscount());
            }
            self.xml.stream().get_mut().drain().map_err(failure)?;
        }
        Ok(array)
    }
}

impl<'a> GiftiMaps<'a> {
    pub fn open(stream: Stream<'a>) -> Result<Self, Error> {
        let file = Gifti::open(stream)?;
        let first = file.next.as_ref().filter(|_| file.arrays > 0);
        let first = first.ok_or_else(|| malformed("it has no <DataArray>"))?;
        let [vertices, columns] = shape(first)?;
        let holds_labels = match first.attribute("Intent") {
            Some("NIFTI_INTENT_POINTSET" | "NIFTI_INTENT_TRIANGLE") => {
                return Err(Error::MeshAsMap);
            }
            Some("NIFTI_INTENT_NODE_INDEX") => {
                return Err(Error::OtherFormat(
                    "a sparse GIFTI file, which does not say how large its mesh is; pad it, as with \
                     AFNI's `ConvertDset -pad_to_node`",
                ));
            }
            intent => intent == Some("NIFTI_INTENT_LABEL"),
        };
        let volumes = file.arrays.saturating_mul(columns);
        if vertices > MAX_VERTICES || volumes > MAX_VOLUMES {
            return Err(Error::TooManyVertices { vertices, volumes });
        }
        Ok(Self { file, vertices, volumes, holds_labels, columns, array: (Vec::new(), columns) })
    }

    pub fn append_volume(&mut self, values: &mut Vec<f32>) -> Result<(), Error> {
        if self.array.1 == self.columns {
            let array = self.file.take_array()?;
            if shape(&array)? != [self.vertices, self.columns] {
                return Err(malformed("its arrays differ in shape"));
            }
            self.array = (decode(&array)?, 0);
        }
        let (array, column) = &mut self.array;
        match self.columns {
            1 => values.extend_from_slice(array),
            columns => values.extend(array[*column..].iter().step_by(columns)),
        }
        *column += 1;
        Ok(())
    }
}

pub(super) fn mesh(stream: Stream) -> Result<MeshArrays, Error> {
    let mut file = Gifti::open(stream)?;
    let (mut coordinates, mut corners) = (Vec::new(), Vec::new());
    for _ in 0..file.arrays {
        let array = file.take_array()?;
        let values = match array.attribute("Intent") {
            Some("NIFTI_INTENT_POINTSET") => &mut coordinates,
            Some("NIFTI_INTENT_TRIANGLE") => &mut corners,
            _ => continue,
        };
        match shape(&array)? {
            [rows, 3] if rows <= 2 * MAX_VERTICES => *values = decode(&array)?,
            _ => return Err(Error::Mesh("its points or triangles do not have three columns")),
        }
    }
    if coordinates.is_empty() || corners.is_empty() {
        return Err(Error::Mesh("it lacks points or triangles; give a .surf.gii file"));
    }
    Ok(MeshArrays { coordinates, corners, hemisphere: file.hemisphere })
}

/// Returns an array's rows and columns.
fn shape(array: &Element) -> Result<[usize; 2], Error> {
    let axes: usize = array.required("Dimensionality")?;
    let lengths = (0..axes.min(6)).map(|axis| array.required(&format!("Dim{axis}")));
    let lengths: Vec<usize> = lengths.collect::<Result<_, _>>()?;
    match lengths[..] {
        [rows @ 1..=MAX_VOXELS] => Ok([rows, 1]),
        [rows @ 1..=MAX_VOXELS, columns @ 1..=MAX_VOXELS, ref rest @ ..]
            if rows.saturating_mul(columns) <= MAX_VOXELS && rest.iter().all(|&it| it == 1) =>
        {
            Ok([rows, columns])
        }
        _ => Err(malformed(format!("an array claims the shape {lengths:?}"))),
    }
}

/// Returns an array's values by rows.
fn decode(array: &Element) -> Result<Vec<f32>, Error> {
    let [rows, columns] = shape(array)?;
    let (count, empty) = (rows * columns, Element::default());
    let data = array.child("Data").unwrap_or(&empty);
    let mut is_by_columns = array.attribute("ArrayIndexingOrder") == Some("ColumnMajorOrder");
    let values = match array.attribute("Encoding").unwrap_or_default() {
        "ASCII" | "GIFTI_ENCODING_ASCII" => {
            // nibabel writes a line for each row, whatever order it declares.
            is_by_columns &= data.text.trim().lines().count() != rows;
            data.numbers(count + 1)?
        }
        "Base64Binary" | "GIFTI_ENCODING_B64BIN" => binary(array, &mut &base64(data)?[..], count)?,
        "GZipBase64Binary" | "GIFTI_ENCODING_B64GZ" => {
            binary(array, &mut ZlibDecoder::new(&base64(data)?[..]), count)?
        }
        "ExternalFileBinary" | "GIFTI_ENCODING_EXTBIN" => {
            return Err(Error::OtherFormat(
                "a GIFTI file whose values are in another file; join them with `wb_command \
                 -gifti-convert GZIP_BASE64_BINARY`",
            ));
        }
        other => return Err(malformed(format!("an array has the encoding `{other}`"))),
    };
    if values.len() != count {
        return Err(malformed(format!("an array does not hold the {count} values that it claims")));
    }
    if is_by_columns && columns > 1 {
        return Ok((0..count).map(|at| values[at % columns * rows + at / columns]).collect());
    }
    Ok(values)
}

fn engine() -> impl Engine {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    return base64::engine::Simd::standard(PAD);
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    return base64::engine::GeneralPurpose::new(&base64::alphabet::STANDARD, PAD);
}

fn base64(data: &Element) -> Result<Vec<u8>, Error> {
    let engine = engine();
    let unbroken = || data.text.split_ascii_whitespace().collect::<String>();
    engine.decode(data.text.trim_ascii()).or_else(|_| engine.decode(unbroken())).map_err(malformed)
}

/// Decodes `count` values, and one more if the stream goes on after them.
fn binary(array: &Element, stream: &mut dyn Read, count: usize) -> Result<Vec<f32>, Error> {
    let name = array.attribute("DataType").unwrap_or_default();
    let number = match name.trim_start_matches("NIFTI_TYPE_") {
        "UINT8" => Number::U8,
        "INT8" => Number::I8,
        "UINT16" => Number::U16,
        "INT16" => Number::I16,
        "UINT32" => Number::U32,
        "INT32" => Number::I32,
        "UINT64" => Number::U64,
        "INT64" => Number::I64,
        "FLOAT32" => Number::F32,
        "FLOAT64" => Number::F64,
        other => return Err(Error::DataType(format!("{other:.30}"))),
    };
    let big_endian = matches!(array.attribute("Endian"), Some("BigEndian" | "GIFTI_ENDIAN_BIG"));
    let (encoding, mut values) = (Encoding { number, big_endian, scaling: None }, Vec::new());
    let promised = (count * encoding.size()) as u64;
    let read = encoding.read(stream, count, &mut Vec::new(), &mut values);
    // Reading past the values also makes zlib compare its checksum.
    let more = read.and_then(|()| stream.read(&mut [0])).map_err(|it| shortfall(it, promised))?;
    values.resize(count + more, 0.0);
    Ok(values)
}

/// Returns a `.func.gii` file with an array for each map.
pub(super) fn encode(hemisphere: Hemisphere, maps: &[Vec<f32>]) -> Vec<u8> {
    let structure = ["CortexLeft", "CortexRight"][hemisphere as usize];
    let mut text = format!(
        "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<GIFTI Version=\"1.0\" NumberOfDataArrays=\"{}\">\n\
         <MetaData><MD><Name>AnatomicalStructurePrimary</Name><Value>{structure}</Value></MD></MetaData>\n\
         <LabelTable/>\n",
        maps.len()
    );
    for map in maps {
        let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
        let bytes: Vec<u8> = map.iter().flat_map(|value| value.to_le_bytes()).collect();
        let packed = encoder.write_all(&bytes).and_then(|()| encoder.finish());
        text += &format!(
            "<DataArray Intent=\"NIFTI_INTENT_NONE\" DataType=\"NIFTI_TYPE_FLOAT32\" \
             ArrayIndexingOrder=\"RowMajorOrder\" Dimensionality=\"1\" Dim0=\"{}\" \
             Encoding=\"GZipBase64Binary\" Endian=\"LittleEndian\" ExternalFileName=\"\" \
             ExternalFileOffset=\"0\"><MetaData/><Data>{}</Data></DataArray>\n",
            map.len(),
            engine().encode(packed.expect("writing to memory cannot fail"))
        );
    }
    (text + "</GIFTI>\n").into_bytes()
}
