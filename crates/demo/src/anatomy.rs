//! Defines a cartoon of a brain in MNI coordinates (mm), by its outline and the places of its
//! regions.
//!
//! Everything is given for the right hemisphere, and mirrored.

pub type Point = [f64; 3];

/// Each ellipsoid has its centre, its radii, and its radius below the centre.
const OUTLINE: [(Point, Point, f64); 7] = [
    ([0.0, -22.0, 18.0], [67.0, 81.0, 59.0], 42.0), // cerebrum
    ([6.0, 27.0, 6.0], [49.0, 43.0, 52.0], 32.0),   // frontal lobe
    ([44.0, -26.0, -10.0], [25.0, 44.0, 26.0], 26.0), // temporal lobe
    ([36.0, 2.0, -26.0], [22.0, 22.0, 20.0], 20.0), // temporal pole
    ([16.0, -74.0, 2.0], [34.0, 30.0, 32.0], 22.0), // occipital lobe
    ([21.0, -62.0, -34.0], [32.0, 27.0, 22.0], 22.0), // cerebellum
    ([0.0, -28.0, -28.0], [13.0, 14.0, 28.0], 28.0), // brainstem
];

/// These are the corners of a box that holds the outline with a margin.
pub const BOX: [Point; 2] = [[-75.0, -108.0, -60.0], [75.0, 72.0, 80.0]];

/// This says how many resting-state networks the regions form.
pub const NETWORKS: usize = 7;

/// Each region has a name, a centre and a network. The 45 regions of a hemisphere come before its
/// cerebellum.
pub const GREY: [(&str, Point, usize); 46] = [
    ("Precentral", [40.0, -7.0, 52.0], 0),
    ("Superior frontal", [20.0, 33.0, 43.0], 1),
    ("Superior orbital", [17.0, 48.0, -14.0], 2),
    ("Middle frontal", [35.0, 33.0, 35.0], 3),
    ("Middle orbital", [32.0, 52.0, -6.0], 3),
    ("Pars opercularis", [49.0, 14.0, 20.0], 3),
    ("Pars triangularis", [46.0, 30.0, 14.0], 3),
    ("Pars orbitalis", [38.0, 31.0, -12.0], 2),
    ("Rolandic operculum", [52.0, -5.0, 16.0], 0),
    ("Supplementary motor", [7.0, 2.0, 62.0], 0),
    ("Accumbens", [9.0, 13.0, -9.0], 4),
    ("Medial frontal", [7.0, 50.0, 31.0], 1),
    ("Medial orbital", [7.0, 55.0, -2.0], 1),
    ("Rectus", [7.0, 34.0, -16.0], 2),
    ("Insula", [38.0, 6.0, 3.0], 5),
    ("Anterior cingulate", [6.0, 36.0, 15.0], 5),
    ("Middle cingulate", [7.0, -12.0, 42.0], 5),
    ("Posterior cingulate", [6.0, -44.0, 25.0], 1),
    ("Hippocampus", [27.0, -22.0, -9.0], 2),
    ("Parahippocampal", [24.0, -16.0, -23.0], 2),
    ("Amygdala", [25.0, 0.0, -17.0], 2),
    ("Calcarine", [11.0, -78.0, 8.0], 6),
    ("Cuneus", [8.0, -78.0, 28.0], 6),
    ("Lingual", [15.0, -65.0, -4.0], 6),
    ("Superior occipital", [22.0, -83.0, 29.0], 6),
    ("Middle occipital", [35.0, -80.0, 16.0], 6),
    ("Inferior occipital", [37.0, -80.0, -8.0], 6),
    ("Fusiform", [32.0, -42.0, -18.0], 6),
    ("Postcentral", [42.0, -24.0, 51.0], 0),
    ("Superior parietal", [25.0, -57.0, 58.0], 3),
    ("Inferior parietal", [44.0, -46.0, 48.0], 3),
    ("Supramarginal", [56.0, -33.0, 32.0], 5),
    ("Angular", [45.0, -60.0, 35.0], 1),
    ("Precuneus", [9.0, -56.0, 46.0], 1),
    ("Paracentral", [8.0, -28.0, 67.0], 0),
    ("Caudate", [15.0, 12.0, 9.0], 4),
    ("Putamen", [28.0, 4.0, 2.0], 4),
    ("Pallidum", [18.0, -2.0, -1.0], 4),
    ("Thalamus", [13.0, -19.0, 7.0], 4),
    ("Heschl", [42.0, -19.0, 10.0], 0),
    ("Superior temporal", [57.0, -21.0, 7.0], 0),
    ("Superior temporal pole", [44.0, 13.0, -18.0], 2),
    ("Middle temporal", [57.0, -40.0, -2.0], 1),
    ("Middle temporal pole", [38.0, 10.0, -35.0], 2),
    ("Inferior temporal", [52.0, -27.0, -23.0], 3),
    ("Cerebellum", [22.0, -62.0, -33.0], 4),
];

/// The last lies on the midline, and has no mirror image.
pub const VENTRICLES: [(&str, Point); 6] = [
    ("Frontal horn", [8.0, 14.0, 20.0]),
    ("Ventricle body", [12.0, -12.0, 24.0]),
    ("Atrium", [24.0, -38.0, 16.0]),
    ("Occipital horn", [27.0, -55.0, 8.0]),
    ("Temporal horn", [37.0, -12.0, -16.0]),
    ("Third ventricle", [0.0, -8.0, -2.0]),
];

/// Returns 0 at the centre of a lobe, 1 at the brain's surface, and more outside.
pub fn shallowness(point: Point) -> f64 {
    shallowness_in(&OUTLINE, point)
}

/// Tells whether a point lies in the brain, apart from the cerebellum and the brainstem.
pub fn is_in_cerebrum(point: Point) -> bool {
    shallowness_in(&OUTLINE[..5], point) <= 1.0
}

fn shallowness_in(ellipsoids: &[(Point, Point, f64)], [x, y, z]: Point) -> f64 {
    let radius = |&(centre, [across, along, above], below): &(Point, Point, f64)| {
        let upright = if z < centre[2] { below } else { above };
        let offset = [x.abs() - centre[0], y - centre[1], z - centre[2]];
        distance([offset[0] / across, offset[1] / along, offset[2] / upright], [0.0; 3])
    };
    ellipsoids.iter().map(radius).fold(f64::INFINITY, f64::min)
}

pub fn distance(a: Point, b: Point) -> f64 {
    (0..3).map(|axis| (a[axis] - b[axis]).powi(2)).sum::<f64>().sqrt()
}
