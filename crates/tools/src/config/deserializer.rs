//! Deserializes settings with errors that never quote a value, which may be a secret under the wrong key.

use std::fmt::Display;

use serde::de::value::{BorrowedStrDeserializer, MapDeserializer, SeqDeserializer};
use serde::de::{Error, Expected, IntoDeserializer, Unexpected, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::Value;

/// Deserializes a JSON value like `serde_json`, but fails with a [`TypeError`].
pub(super) struct RedactingDeserializer<'de>(pub &'de Value);

/// Describes what a setting accepts, without the rejected value.
#[derive(Debug, thiserror::Error)]
pub(super) enum TypeError {
    #[error("expected {0}")]
    Mismatch(String),
    #[error("expected one of `{}`", .0.join("`, `"))]
    UnknownName(&'static [&'static str]),
    /// The message of a hand-written `Deserialize` implementation, which must not quote the value either.
    #[error("{0}")]
    Custom(String),
}

impl Error for TypeError {
    fn custom<T: Display>(message: T) -> TypeError {
        TypeError::Custom(message.to_string())
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> TypeError {
        TypeError::Mismatch(expected.to_string())
    }

    fn invalid_value(_: Unexpected<'_>, expected: &dyn Expected) -> TypeError {
        TypeError::Mismatch(expected.to_string())
    }

    fn unknown_variant(_: &str, variants: &'static [&'static str]) -> TypeError {
        TypeError::UnknownName(variants)
    }

    fn unknown_field(_: &str, fields: &'static [&'static str]) -> TypeError {
        TypeError::UnknownName(fields)
    }
}

impl<'de> Deserializer<'de> for RedactingDeserializer<'de> {
    type Error = TypeError;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypeError> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => match number.as_i64() {
                Some(integer) => visitor.visit_i64(integer),
                None => match number.as_u64() {
                    Some(integer) => visitor.visit_u64(integer),
                    None => visitor.visit_f64(number.as_f64().unwrap_or(f64::NAN)),
                },
            },
            Value::String(text) => visitor.visit_borrowed_str(text),
            Value::Array(items) => {
                SeqDeserializer::new(items.iter().map(RedactingDeserializer)).deserialize_any(visitor)
            }
            Value::Object(members) => {
                let entries = members.iter().map(|(key, value)| (key.as_str(), RedactingDeserializer(value)));
                MapDeserializer::new(entries).deserialize_any(visitor)
            }
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, TypeError> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &'static str, visitor: V) -> Result<V::Value, TypeError> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, TypeError> {
        let name = self.0.as_str().ok_or(TypeError::UnknownName(variants))?;
        visitor.visit_enum(BorrowedStrDeserializer::new(name))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit unit_struct seq tuple
        tuple_struct map struct identifier ignored_any
    }
}

impl<'de> IntoDeserializer<'de, TypeError> for RedactingDeserializer<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}
