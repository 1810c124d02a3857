//! An MCP result as a tool result.

use serde_json::json;

use crate::wire::{Json, Raw, RawExt, ToolResult, image_type, text_block};

/// The API's limit on one image.
const MAX_IMAGE_BYTES: usize = 5 << 20;

/// `text` has a note in place of any media, and is what code gets. The model can be given images.
pub fn convert(result: &Raw, has_output_schema: bool) -> ToolResult {
    let is_error = result.field("isError").is_some_and(Raw::is_true);
    let parts: Vec<_> = result.items_at("content").into_iter().map(part).collect();
    let structured = result.field("structuredContent").filter(|_| parts.is_empty() || (has_output_schema && !is_error));
    let is_media = |part: &Raw| part.field("data").is_some();
    let text = match structured {
        // The description promises this shape, unless it would only carry the media again.
        Some(json) if !result.items_at("content").into_iter().any(is_media) => json.get().to_owned(),
        _ => parts.iter().map(|(text, _)| text.as_str()).collect::<Vec<_>>().join("\n"),
    };
    let block =
        |(text, image): &(String, Option<Json>)| image.clone().or_else(|| (!text.is_empty()).then(|| text_block(text)));
    let blocks = parts
        .iter()
        .any(|(_, image)| image.is_some())
        .then(|| Json::of(&parts.iter().filter_map(block).collect::<Vec<_>>()));
    ToolResult { text: text.into(), is_error, blocks }
}

fn part(content: &Raw) -> (String, Option<Json>) {
    let inner = content.field("resource").unwrap_or(content);
    if let Some(text) = inner.text_at("text") {
        return (text.into_owned(), None);
    }
    let Some(data) = inner.text_at("data").or_else(|| inner.text_at("blob")) else {
        return (content.get().to_owned(), None);
    };
    // Servers mislabel images, and the API refuses those.
    let real_type = image_type(&data).filter(|_| data.len() <= MAX_IMAGE_BYTES);
    let label =
        real_type.map(str::to_owned).or_else(|| inner.text_at("mimeType").map(String::from)).unwrap_or_default();
    let kind = content.text_at("type").unwrap_or_default();
    let note = format!("[{kind} {label}, {} bytes: it cannot be passed as text]", data.len() / 4 * 3);
    (
        note,
        real_type.map(|media| {
            Json::of(&json!({"type": "image", "source": {"type": "base64", "media_type": media, "data": data}}))
        }),
    )
}
