//! Recognises numbers that stand for "missing".

/// This says what people and programs write for "missing", with either sign. The last few are the
/// limits of integer types. They are compared in single precision, in which an array may hold them.
const CODES: [f32; 34] = [
    99.0,
    99.9,
    99.99,
    666.0,
    777.0,
    888.0,
    997.0,
    998.0,
    999.0,
    999.25,
    999.9,
    999.99,
    7777.0,
    8888.0,
    9997.0,
    9998.0,
    9999.0,
    9999.9,
    9999.99,
    77777.0,
    88888.0,
    99998.0,
    99999.0,
    888888.0,
    999999.0,
    9999999.0,
    99999999.0,
    1e9,
    1e20,
    32767.0,
    32768.0,
    65535.0,
    2147483648.0,
    4294967296.0,
];

/// These codes are only ever negative, since they are ordinary values of a positive measurement.
const NEGATIVE_CODES: [f64; 5] = [-66.0, -77.0, -88.0, -97.0, -98.0];

/// From this size on a value is a fill value, such as netCDF's 9.97e36 or the largest `float`.
pub const FILL: f64 = 1e30;

/// Tells whether a value looks like a code or a fill value. Only the rest of its column can say
/// whether it is one, since a volume may well be 999.
pub fn is_code(value: f64) -> bool {
    value.abs() >= FILL || CODES.contains(&(value.abs() as f32)) || NEGATIVE_CODES.contains(&value)
}
