//! JSON kept as text. Key order, duplicate keys and the spelling of numbers all survive.

use std::{
    borrow::Cow,
    fmt,
    ops::Deref,
    sync::{Arc, LazyLock},
};

use bstr::ByteSlice;
use memchr::memmem::Finder;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Visitor};
use serde_json::Value;
pub use serde_json::value::RawValue as Raw;

use super::RawExt;

/// One JSON value with no white space between its tokens. Cheap to clone.
// Boxed twice so that it is one word wide: a big log holds one per block.
#[derive(Clone)]
pub struct Json(Arc<Box<Raw>>);

impl Json {
    pub fn parse(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }

    /// For our own types, which always serialise.
    pub fn of(value: &impl Serialize) -> Self {
        let raw = serde_json::value::to_raw_value(value);
        Self(Arc::new(raw.expect("our types have only string keys")))
    }
}

impl From<&Raw> for Json {
    fn from(raw: &Raw) -> Self {
        Self(Arc::new(compact(raw).unwrap_or_else(|| raw.to_owned())))
    }
}

impl Default for Json {
    fn default() -> Self {
        Raw::NULL.into()
    }
}

impl Deref for Json {
    type Target = Raw;
    fn deref(&self) -> &Raw {
        &self.0
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.get() == other.get()
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.get())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<Raw>::deserialize(deserializer).map(|raw| Self(Arc::new(compact(&raw).unwrap_or(raw))))
    }
}

/// JSON without its padding, or `None` if it has none.
fn compact(json: &Raw) -> Option<Box<Raw>> {
    let json = Some(json.get()).filter(|json| json.starts_with(['{', '[']))?;
    let bytes = json.as_bytes();
    let (mut out, mut copied, mut at) = (String::new(), 0, 0);
    while at < bytes.len() {
        match bytes[at] {
            b'"' => loop {
                at += 1 + memchr::memchr2(b'"', b'\\', &bytes[at + 1..])?;
                if bytes[at] == b'"' {
                    break;
                }
                at += 1;
            },
            b' ' | b'\t' | b'\r' | b'\n' => {
                out.push_str(&json[copied..at]);
                copied = at + 1;
            }
            _ => {}
        }
        at += 1;
    }
    (copied > 0).then(|| Raw::from_string(out + &json[copied..]).ok())?
}

/// A JSON string that also takes a lone surrogate, which real logs contain.
#[derive(Debug, Clone, Default)]
pub struct Text<'a>(pub Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Lossy;
        impl<'de> Visitor<'de> for Lossy {
            type Value = Text<'de>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string")
            }
            fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Text<'de>, E> {
                Ok(Text(bytes.to_str_lossy()))
            }
            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Text<'de>, E> {
                Ok(Text(bytes.to_str_lossy().into_owned().into()))
            }
        }
        deserializer.deserialize_bytes(Lossy)
    }
}

pub static UNICODE_ESCAPE: LazyLock<Finder> = LazyLock::new(|| Finder::new(br"\u"));

/// Whether JSON text escapes half of a surrogate pair without the other half.
pub fn has_lone_surrogate(json: &[u8]) -> bool {
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(br"\u").filter(|digits| digits[0] | 0x20 == b'd')?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let is_escape = |at: usize| json[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 0;
    UNICODE_ESCAPE.find_iter(json).any(|at| match unit(at) {
        Some(0xD800..=0xDBFF) => is_escape(at) && !matches!(unit(at + 6), Some(0xDC00..)),
        Some(0xDC00..) => is_escape(at) && !matches!(at.checked_sub(6).and_then(unit), Some(0xD800..=0xDBFF)),
        _ => false,
    })
}

/// An object whose fields can be changed while the others stay exactly as they were.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Object(Vec<(String, Json)>);

impl Object {
    pub fn get(&self, name: &str) -> Option<&Json> {
        self.0.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    pub fn set(&mut self, name: &str, value: Json) {
        match self.0.iter_mut().find(|(key, _)| key == name) {
            Some((_, slot)) => *slot = value,
            None => self.0.push((name.to_owned(), value)),
        }
    }

    pub fn remove(&mut self, name: &str) -> Option<Json> {
        let index = self.0.iter().position(|(key, _)| key == name)?;
        Some(self.0.remove(index).1)
    }

    /// Takes every field of `other` that is not null.
    pub fn overlay(&mut self, other: &Raw) {
        for (key, value) in other.fields() {
            if value.get() != "null" || self.get(&key).is_none() {
                self.set(&key, value.into());
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Json)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }
}

impl From<&Raw> for Object {
    fn from(raw: &Raw) -> Self {
        let fields = raw.fields().into_iter();
        Self(fields.map(|(key, value)| (key.into_owned(), value.into())).collect())
    }
}

impl Serialize for Object {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl<'de> Deserialize<'de> for Object {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Box::<Raw>::deserialize(deserializer)?.as_ref().into())
    }
}

/// One spelling for all JSON that means the same: keys sorted, escapes undone, `1.0` as `1`.
pub fn canonical(raw: &Raw) -> String {
    fn settle_numbers(value: &mut Value) {
        match value {
            Value::Number(number) if number.as_str().contains(['.', 'e', 'E']) => {
                if let Some(plain) = number.as_f64().and_then(|n| n.to_string().parse().ok()) {
                    *number = plain;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(settle_numbers),
            Value::Object(fields) => fields.values_mut().for_each(settle_numbers),
            _ => {}
        }
    }
    let Some(mut value) = raw.read::<Value>() else {
        return Json::from(raw).get().to_owned();
    };
    settle_numbers(&mut value);
    value.sort_all_objects();
    value.to_string()
}
