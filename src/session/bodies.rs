//! Where the bodies of blocks are. A big log has a million blocks, so each has only seven bytes for that.

use std::sync::Arc;

use crate::wire::{Body, Json, Span};

/// Fetches the bodies that were left in their file.
pub trait BodySource: Send + Sync {
    fn fetch(&self, span: Span) -> Json;
}

#[derive(Debug, Clone, Copy)]
pub enum BodyRef {
    /// Nearly every span is this small.
    InFile { offset: [u8; 5], index: u8 },
    /// Any other body, by its place in a list.
    Listed([u8; 4]),
}

#[derive(Default)]
pub struct Bodies {
    listed: Vec<Body>,
    source: Option<Arc<dyn BodySource>>,
}

impl Bodies {
    pub(super) fn in_file(source: Arc<dyn BodySource>) -> Self {
        Self { listed: Vec::new(), source: Some(source) }
    }

    pub(super) fn keep(&mut self, body: Body) -> BodyRef {
        if let Body::Span(span) = body
            && let ([offset @ .., 0, 0, 0], Ok(index)) = (span.offset.to_le_bytes(), span.index.try_into())
        {
            return BodyRef::InFile { offset, index };
        }
        self.listed.push(body);
        BodyRef::Listed((self.listed.len() as u32 - 1).to_le_bytes())
    }

    fn locate(&self, body: BodyRef) -> Body {
        match body {
            BodyRef::InFile { offset: [a, b, c, d, e], index } => {
                Body::Span(Span { offset: u64::from_le_bytes([a, b, c, d, e, 0, 0, 0]), index: index.into() })
            }
            BodyRef::Listed(place) => self.listed[u32::from_le_bytes(place) as usize].clone(),
        }
    }

    pub fn span(&self, body: BodyRef) -> Option<Span> {
        if let Body::Span(span) = self.locate(body) { Some(span) } else { None }
    }

    pub(super) fn fetch(&self, body: BodyRef) -> Json {
        match self.locate(body) {
            Body::Inline(json) => json,
            Body::Span(span) => self.source.as_ref().map(|source| source.fetch(span)).unwrap_or_default(),
        }
    }
}
