//! The Messages API's JSON. Blocks stay raw, so what the API sent goes back as it came. No I/O.

mod assemble;
mod block;
mod code;
mod fields;
mod gzip;
mod json;
mod reply;
mod request;
mod sse;
mod usage;

pub use assemble::{Assembled, Assembler, DraftChange};
pub use block::{
    Block, BlockHead, Body, CallId, CallKind, IdKey, Kind, SDK_FIELDS, Span, Summary, ToolResult, content_blocks,
    content_text, image_type, message_parts, source_of, text_block,
};
pub use code::{CodeOutput, Source};
pub use fields::{Fields, RawExt};
pub use gzip::{GZIP_MAGIC, gunzip, unpack};
pub use json::{Json, Object, Raw, Text, UNICODE_ESCAPE, canonical, has_lone_surrogate};
pub use reply::{ApiError, Breakage, Container, Reply, ReplyInfo, Role, StopReason};
pub use request::{MAX_REQUEST_BYTES, Request, RequestWriter, Settings};
pub use sse::{SseDecoder, sse_frame, stream_events};
pub use usage::{Tokens, Usage, rough_tokens};
