//! HTTP bodies that may be compressed.

use std::io::Read;

pub const GZIP_MAGIC: &[u8] = &[0x1f, 0x8b];
/// The most that one body may unpack to.
const MAX_BODY_BYTES: u64 = 256 << 20;

/// A body as text. It goes by the bytes, because in logs `content-encoding` often outlives the compression.
pub fn unpack(mut bytes: Vec<u8>) -> Option<String> {
    if bytes.starts_with(GZIP_MAGIC) {
        let packed = std::mem::take(&mut bytes);
        flate2::read::MultiGzDecoder::new(&*packed).take(MAX_BODY_BYTES).read_to_end(&mut bytes).ok()?;
    }
    String::from_utf8(bytes).ok()
}
