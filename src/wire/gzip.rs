//! HTTP bodies that may be compressed.

use std::io::Read;

pub const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
/// The most that one body may unpack to.
const MAX_BODY_BYTES: u64 = 256 << 20;

/// It goes by the bytes, because in logs `content-encoding` often outlives the compression.
pub fn gunzip(mut bytes: Vec<u8>) -> Option<Vec<u8>> {
    if bytes.starts_with(GZIP_MAGIC) {
        let packed = std::mem::take(&mut bytes);
        flate2::read::MultiGzDecoder::new(&*packed).take(MAX_BODY_BYTES).read_to_end(&mut bytes).ok()?;
    }
    Some(bytes)
}

/// A body as text.
pub fn unpack(bytes: Vec<u8>) -> Option<String> {
    String::from_utf8(gunzip(bytes)?).ok()
}
