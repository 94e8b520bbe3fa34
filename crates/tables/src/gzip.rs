//! Reads gzip as the `gzip` program does.

use std::borrow::Cow;
use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

use crate::Error;
use crate::bounded::read_bounded;

/// Inflates one member after another. Zeros may follow a member, as tapes and some writers pad a
/// file to a whole block; flate2's own reader of several members takes those for damage.
pub struct Gunzip<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Gunzip<R> {
    pub fn new(file: R) -> Self {
        Self(Some(GzDecoder::new(file)))
    }
}

impl<R: BufRead> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let count = member.read(buffer)?;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let has_more = skip_zeros(member.get_mut())?;
            self.0 = self.0.take().filter(|_| has_more).map(|old| GzDecoder::new(old.into_inner()));
        }
        Ok(0)
    }
}

/// Returns whether anything follows the zeros.
fn skip_zeros(file: &mut impl BufRead) -> io::Result<bool> {
    loop {
        let buffered = file.fill_buf()?;
        match buffered.iter().take_while(|&&byte| byte == 0).count() {
            0 => return Ok(!buffered.is_empty()),
            zeros => file.consume(zeros),
        }
    }
}

/// Returns a file's contents, inflated if they are gzipped. `name` stands for the file in messages.
pub fn inflated<'a>(name: &str, bytes: &'a [u8]) -> Result<Cow<'a, [u8]>, Error> {
    if bytes.starts_with(b"\x1f\x8b") {
        read_bounded(name, Gunzip::new(bytes)).map(Cow::Owned)
    } else {
        Ok(Cow::Borrowed(bytes))
    }
}
