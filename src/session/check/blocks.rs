//! Faults that a block has by itself.

use super::{Finding, Place};
use crate::wire::{CodeOutput, Fields, Kind, Raw, RawExt, SDK_FIELDS, has_lone_surrogate, image_type};

pub fn check(block: &Raw, fields: &Fields, kind: Kind, at: Place, findings: &mut Vec<Finding>) {
    let mut error = |rule, message: &str| findings.push(Finding::error(rule, at, message));
    let field = |name| fields.get(name);
    if has_lone_surrogate(block.get().as_bytes()) {
        error(
            "lone-surrogate",
            "Text was cut in the middle of an emoji, leaving half a surrogate pair. Cut on character boundaries.",
        );
    }
    if let Some((key, _)) = fields.iter().find(|(key, _)| SDK_FIELDS.contains(&&**key)) {
        error(
            "extra-field",
            &format!("An SDK helper added `{key}` to this block, and the API refuses it. Remove it before sending."),
        );
    }
    let inner = field("content").filter(|_| kind == Kind::ClientResult).map(Raw::items).unwrap_or_default();
    let is_empty = |value: Option<&Raw>| value.is_none_or(|value| matches!(value.get(), r#""""# | "[]"));
    if kind == Kind::EmptyText || inner.iter().any(|part| part.field("text").is_some() && is_empty(part.field("text")))
    {
        error(
            "empty-text-block",
            "The API refuses a text block with no text, even one that it sent. Leave the block out.",
        );
    }
    for (declared, real) in
        inner.into_iter().chain([block].into_iter().filter(|_| kind == Kind::Other)).filter_map(mislabelled_image)
    {
        error(
            "image-media-type-mismatch",
            &format!("The image is declared as {declared} but its bytes are {real}. Take the type from the bytes."),
        );
    }
    match kind {
        Kind::Thinking if field("thinking").is_some() && is_empty(field("signature")) => error(
            "thinking-signature-missing",
            "This thinking block lost its signature. Keep the stream's signature_delta, and send the block back unchanged.",
        ),
        Kind::Call(_) if !field("input").is_some_and(Raw::is_object) => error(
            "tool-input-not-object",
            "A call's input must be an object. A call without arguments streams one empty fragment: keep its starting {}.",
        ),
        Kind::ClientResult if field("is_error").is_some_and(Raw::is_true) && is_empty(field("content")) => {
            error(
                "empty-error-result",
                "A result with is_error must have content. Say what went wrong, if only the exit status.",
            );
        }
        Kind::ServerResult => findings.extend(field("content").and_then(|content| hidden_timeout(content, at))),
        _ => {}
    }
}

fn hidden_timeout(content: &Raw, at: Place) -> Option<Finding> {
    let output = CodeOutput::of(content);
    let message = "The code failed although return_code is 0: a tool's result came too late. The tool may still have run, \
                   and the model may call it again. Answer within about four minutes.";
    (output.timed_out() && output.return_code == Some(0))
        .then(|| Finding::warning(Finding::HIDDEN_TIMEOUT, at, message))
}

fn mislabelled_image(block: &Raw) -> Option<(String, &'static str)> {
    let source = block.field("source").filter(|_| block.text_at("type").as_deref() == Some("image"))?;
    let (declared, data) = (source.text_at("media_type")?, source.text_at("data")?);
    let real = image_type(&data).unwrap_or("no PNG, JPEG, GIF or WebP");
    (declared != real).then(|| (declared.into_owned(), real))
}
