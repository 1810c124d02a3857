//! Reading into raw JSON. A value of another type, and `null`, both read as absent.
//!
//! Each look into a value scans all of it. Where it may be large, take its [`Fields`] once.

use std::{borrow::Cow, fmt, ops::Deref};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};

use super::{Raw, Text};

pub trait RawExt {
    fn raw(&self) -> &Raw;

    fn read<'a, T: Deserialize<'a>>(&'a self) -> Option<T> {
        serde_json::from_str(self.raw().get()).ok()
    }

    fn is_object(&self) -> bool {
        self.raw().get().starts_with('{')
    }

    fn is_array(&self) -> bool {
        self.raw().get().starts_with('[')
    }

    fn is_true(&self) -> bool {
        self.raw().get() == "true"
    }

    /// What stands between a string's quotes.
    fn escaped(&self) -> Option<&str> {
        self.raw().get().strip_prefix('"')?.strip_suffix('"')
    }

    fn text(&self) -> Option<Cow<'_, str>> {
        match self.escaped()? {
            plain if !plain.contains('\\') => Some(plain.into()),
            _ => self.read::<Text>().map(|text| text.0),
        }
    }

    /// A string's text, or any other value's JSON.
    fn display(&self) -> Cow<'_, str> {
        self.text().unwrap_or(Cow::Borrowed(self.raw().get()))
    }

    fn items(&self) -> Vec<&Raw> {
        self.is_array().then(|| self.read()).flatten().unwrap_or_default()
    }

    fn fields(&self) -> Fields<'_> {
        self.is_object().then(|| self.read()).flatten().unwrap_or_default()
    }

    /// Several fields in one pass.
    fn pick<const N: usize>(&self, names: [&str; N]) -> [Option<&Raw>; N] {
        let fields = self.fields();
        names.map(|name| fields.get(name))
    }

    fn field(&self, name: &str) -> Option<&Raw> {
        self.fields().get(name)
    }

    fn text_at(&self, name: &str) -> Option<Cow<'_, str>> {
        self.field(name)?.text()
    }

    fn items_at(&self, name: &str) -> Vec<&Raw> {
        self.field(name).map(Raw::items).unwrap_or_default()
    }
}

impl RawExt for Raw {
    fn raw(&self) -> &Raw {
        self
    }
}

type Field<'a> = (Cow<'a, str>, &'a Raw);

/// An object's fields in order, with any duplicates.
#[derive(Default)]
pub struct Fields<'a>(Vec<Field<'a>>);

impl<'a> Fields<'a> {
    /// Of duplicates the last counts, as it does for most parsers.
    pub fn get(&self, name: &str) -> Option<&'a Raw> {
        self.iter().rfind(|(key, _)| key == name).map(|(_, value)| *value).filter(|value| value.get() != "null")
    }

    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// For a field that goes by several names.
    pub fn first_of(&self, names: &[&str]) -> Option<&'a Raw> {
        names.iter().find_map(|name| self.get(name))
    }
}

impl<'a> Deref for Fields<'a> {
    type Target = [Field<'a>];
    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a> IntoIterator for Fields<'a> {
    type Item = Field<'a>;
    type IntoIter = std::vec::IntoIter<Field<'a>>;
    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Fields<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct InOrder;
        impl<'de> Visitor<'de> for InOrder {
            type Value = Fields<'de>;
            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }
            fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fields<'de>, A::Error> {
                let mut fields = Vec::new();
                while let Some((key, value)) = map.next_entry::<Text, &Raw>()? {
                    fields.push((key.0, value));
                }
                Ok(Fields(fields))
            }
        }
        deserializer.deserialize_map(InOrder)
    }
}
