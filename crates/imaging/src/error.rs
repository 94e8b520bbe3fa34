//! Says why a file cannot be used.

use std::io;

use crate::Grid;
use crate::limits::{MAX_REGIONS, MAX_VERTICES, MAX_VOLUMES, MAX_VOXELS};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}: {cause}")]
    InFile { file: String, cause: Box<Error> },
    #[error(transparent)]
    Table(#[from] orchestrator_tables::Error),
    #[error("cannot be read: {0}")]
    Unreadable(io::Error),
    #[error("cannot be written: {0}")]
    Unwritable(io::Error),
    #[error("the compressed data are damaged ({0}); copy the file again")]
    Damaged(io::Error),
    #[error("is truncated: it ends inside its header; copy the file again")]
    TruncatedHeader,
    #[error(
        "is truncated: its header promises {promised} bytes of values, which the file does not \
         hold; copy the file again"
    )]
    Truncated { promised: u64 },
    #[error("is {0}")]
    OtherFormat(&'static str),
    #[error("is the header of a .hdr/.img pair, but the .img file with the voxels is missing")]
    NoVoxelFile,
    #[error("its header is damaged: {0}")]
    Header(String),
    #[error("holds {0} voxels; only real numbers can be used")]
    DataType(String),
    #[error(
        "its header claims the shape {0:?}, past the limits of 32767 voxels an axis, \
         {MAX_VOXELS} a volume and {MAX_VOLUMES} volumes"
    )]
    TooLarge(Vec<i64>),
    #[error(
        "has {0} volumes where one 3D image is needed; of several maps, choose one with `volume`"
    )]
    NotOneVolume(usize),
    #[error("has {volumes} volumes, counted from 0, so there is no volume {wanted}")]
    NoSuchVolume { wanted: usize, volumes: usize },
    #[error(
        "cannot be matched with {other}, which is on another grid, because one of them has \
         neither a qform nor an sform: {ours}, against {theirs}; restore its orientation"
    )]
    Unoriented { other: String, ours: Box<Grid>, theirs: Box<Grid> },
    #[error(
        "its sform and its qform have left and right on opposite sides, so one of them is wrong; \
         correct the header, or set `trust_sform = true` if the sform is right"
    )]
    Mirrored,
    #[error("its XML is damaged: {0}")]
    Xml(String),
    #[error("is damaged: {0}")]
    Surface(String),
    #[error("is no usable mesh: {0}")]
    Mesh(&'static str),
    #[error("is a mesh, where values on its vertices are needed; give it as `mesh`")]
    MeshAsMap,
    #[error(
        "claims {volumes} maps of {vertices} vertices, past the limits of {MAX_VOLUMES} maps and \
         {MAX_VERTICES} vertices"
    )]
    TooManyVertices { vertices: usize, volumes: usize },
    #[error(
        "does not say which hemisphere it holds; put `lh` or `rh` in its name, or name both files \
         with a `?`, as in `?h.thickness` or `hemi-?`"
    )]
    NoHemisphere,
    #[error("holds {0}, but its name is that of the other hemisphere; one of them is wrong")]
    OtherHemisphere(&'static str),
    #[error("has no file for the right hemisphere beside it")]
    NoRightHemisphere,
    #[error("its counterpart for the right hemisphere cannot be used: {0}")]
    InRightHemisphere(Box<Error>),
    #[error("has {0} maps or time points, but the file of the right hemisphere has {1}")]
    HemispheresDiffer(usize, usize),
    #[error(
        "is on another mesh than {other}: its {structure} has {ours} vertices against {theirs}; \
         resample one to the other's mesh"
    )]
    MeshesDiffer { structure: String, other: String, ours: usize, theirs: usize },
    #[error(
        "has nothing in common with {other}: it holds {ours}, against {theirs}; a `?` in a path \
         stands for both hemispheres"
    )]
    NoCommonStructure { other: String, ours: String, theirs: String },
    #[error(
        "cannot be matched with {0}, since one is a volume and the other is on the surface; use \
         masks, atlases and seeds of the data's kind"
    )]
    VolumeAndSurface(String),
    #[error("needs a mesh of {0} for this; name the midthickness or white surfaces with `mesh`")]
    NoMesh(String),
    #[error("is on the surface, where `voxel_size` does not apply; remove it, or use an atlas")]
    VoxelSizeOnSurface,
    #[error(
        "has {rows} rows, of which it keeps {kept}, but the run beside it has {volumes} volumes; \
         it must have either number"
    )]
    OutlierRows { rows: usize, kept: usize, volumes: usize },
    #[error("is no usable file of FreeSurfer's statistics: {0}")]
    Statistics(String),
    #[error("is no list of outliers, which has one column of zeros and ones")]
    NotOutliers,
    #[error("does not fit with the subject's first run: {0}")]
    RunsDiffer(String),
    #[error("selects no voxel or vertex")]
    EmptyMask,
    #[error("`voxel_size` is {size} mm, finer than the grid's {spacing:.2} mm; it only coarsens")]
    FinerThanGrid { size: f64, spacing: f64 },
    #[error("cannot be smoothed by {fwhm} mm, as its voxels are {spacing} mm wide")]
    KernelTooWide { fwhm: f64, spacing: f64 },
    #[error(
        "holds the value {0}, which is no label; an atlas has whole numbers below 16777216, and \
         is resampled only by nearest neighbour"
    )]
    NotALabel(f32),
    #[error("has more than {MAX_REGIONS} regions, which is the limit")]
    TooManyRegions,
    #[error("has fewer than two regions, so there is no pair to compare")]
    NoPair,
    #[error("has no region {wanted}; its labels run from {first} to {last}")]
    NoSuchRegion { wanted: String, first: i64, last: i64 },
    #[error("gives no name to region {0}; is it the label file of this atlas?")]
    Unnamed(i64),
    #[error("is no label file ({0}); give a table of labels and names")]
    Labels(String),
    #[error("has {columns} regions but the atlas has {regions}; is it the right atlas?")]
    RegionCount { columns: usize, regions: usize },
    #[error(
        "has {columns} columns without labels, but the label file names {regions} regions, so the \
         names cannot be matched; give the `atlas` that the file was made with, or list only its regions"
    )]
    NameCount { columns: usize, regions: usize },
    #[error(
        "lists {names} names without labels, for {regions} regions, so the names cannot be matched; \
         put each region's label before its name"
    )]
    NameList { names: usize, regions: usize },
    #[error(
        "gives the label 0 to `{0}`, but 0 is an atlas's background; number the regions as the \
         atlas does, or remove that row if it is the background"
    )]
    NamedZero(String),
    #[error("the name `{0}` has a character that is not UTF-8; save the file as UTF-8")]
    NameEncoding(String),
    #[error("has two columns for region {0}; save one value for each region, such as its mean")]
    RepeatedLabel(i64),
    #[error("has a column for region {0}, which the atlas lacks; is it the right atlas?")]
    ForeignLabel(i64),
    #[error(
        "its first row holds whole numbers that may be the regions' labels or may be data; say which \
         with `header = true` or `header = false`"
    )]
    DoubtfulHeader,
    #[error(
        "its first column is empty, and may be a margin or a region without a signal; say which \
         with `index = true` or `index = false`"
    )]
    EmptyColumn,
    #[error(
        "would give {rows} volumes of {columns} regions, but seems to have a row for each region, \
         since {cause}; set `transpose = true` if it has, and `transpose = false` if not"
    )]
    Transposed { rows: usize, columns: usize, cause: &'static str },
    #[error("set `variable` to the matrix that is meant; those of real numbers in it are {0}")]
    Variable(String),
    #[error(
        "has {rows} rows and {columns} columns, so it is not square; if it holds time series, use \
         `kind = \"connectivity\"`"
    )]
    NotSquare { rows: usize, columns: usize },
    #[error("is no usable matrix: {0}")]
    Matrix(String),
    #[error(
        "is not symmetric: row {row}, column {column} differs from its mirror; set \
         `symmetrize = true` to average the two directions"
    )]
    Asymmetric { row: usize, column: usize },
    #[error("row {row}, column {column} holds {value}, which is no correlation; remove `fisher`")]
    NotACorrelation { row: usize, column: usize, value: f64 },
    #[error("has {rows} rows but the image has {volumes} volumes; it needs one row for each")]
    ConfoundRows { rows: usize, volumes: usize },
    #[error("has no column `{name}`; {hint}")]
    NoConfound { name: String, hint: String },
    #[error(
        "{file}:{line}: column `{column}` is missing a value; only the first row may, and not in \
         a motion parameter or a tissue or global signal"
    )]
    ConfoundGap { file: String, line: usize, column: String },
    #[error(
        "has no header, and its name does not tell whether rotations or translations come first; \
         set `motion_format` to \"spm\", \"fsl\", \"afni\" or \"hcp\""
    )]
    MotionOrder,
    #[error(
        "holds a rotation of {0:.2} radians, which no head makes in a scanner; check \
         `motion_format`, and that rotations are not in degrees"
    )]
    Rotation(f64),
    #[error(
        "read as {read}, the head turns by {turn:.3} mm a volume at its surface while it shifts by \
         {shift:.3} mm, which no head does; {remedy}"
    )]
    MotionUnits { read: &'static str, turn: f64, shift: f64, remedy: &'static str },
    #[error(
        "gives a repetition time of {0} s, but {1}, which applies equally, gives {2} s; correct one"
    )]
    SidecarsDiffer(f64, String, f64),
    #[error("is no usable sidecar: {0}")]
    Sidecar(String),
    #[error(
        "has no trustworthy repetition time: its header says {0}, and no sidecar has \
         `RepetitionTime`; set `tr`, in seconds, in the [bold.*] block"
    )]
    NoRepetitionTime(String),
}

impl Error {
    /// Puts a file's name before the message, unless it has one.
    pub fn in_file(self, file: impl ToString) -> Self {
        match self {
            Self::InFile { .. } | Self::Table(_) | Self::ConfoundGap { .. } => self,
            cause => Self::InFile { file: file.to_string(), cause: Box::new(cause) },
        }
    }
}
