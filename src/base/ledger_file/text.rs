//! A file of any size and encoding, as UTF-8 whose every line ends with `\n`.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use offpeak_core::model::input::InputError;
use offpeak_core::model::text::{self, MAX_FILE_BYTES};

use super::unreadable;

const CHUNK: u64 = 64 * 1024;

/// Detects the encoding from the first chunks that are not all ASCII, which may come after a
/// million rows.
pub fn encoding_of(mut file: &File) -> Result<&'static Encoding, InputError> {
    file.rewind().map_err(unreadable)?;
    let mut read_on =
        |bytes: &mut Vec<u8>| (&mut file).take(CHUNK).read_to_end(bytes).map_err(unreadable);
    let mut bytes = Vec::new();
    read_on(&mut bytes)?;
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        return Err(InputError::new("this is a workbook or an archive, not text")
            .with_hint("save the sheet as CSV"));
    }
    text::refuse_binary(&bytes)?;
    while bytes.is_ascii() {
        bytes.clear();
        if read_on(&mut bytes)? == 0 {
            return Ok(UTF_8);
        }
    }
    read_on(&mut bytes)?;
    Ok(text::detect_encoding(&bytes))
}

/// A byte that the encoding lacks becomes U+FFFD.
pub fn lines(
    mut file: &File,
    bytes: Range<u64>,
    encoding: &'static Encoding,
) -> io::Result<impl BufRead> {
    file.seek(SeekFrom::Start(bytes.start))?;
    let file = file.take(bytes.end - bytes.start);
    let decoded =
        DecodeReaderBytesBuilder::new().encoding(Some(encoding)).strip_bom(true).build(file);
    let plain = Newlines { inner: decoded, after_return: false, line_length: 0 };
    Ok(BufReader::with_capacity(CHUNK as usize, plain.chain(&b"\n"[..])))
}

/// Turns CRLF and CR into LF, and refuses a line too long to be a row.
struct Newlines<R> {
    inner: R,
    after_return: bool,
    line_length: u64,
}

impl<R: Read> Read for Newlines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let (length, mut kept) = (self.inner.read(buffer)?, 0);
            for index in 0..length {
                let byte = buffer[index];
                if !(byte == b'\n' && self.after_return) {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    self.line_length = if buffer[kept] == b'\n' { 0 } else { self.line_length + 1 };
                    kept += 1;
                }
                self.after_return = byte == b'\r';
            }
            if self.line_length > MAX_FILE_BYTES {
                return Err(io::Error::other("it has a line of more than 16 MiB"));
            }
            if kept > 0 || length == 0 {
                return Ok(kept);
            }
        }
    }
}
