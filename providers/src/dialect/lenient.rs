//! Reading fields that servers leave out, set to null, or give another type.

use std::borrow::Cow;
use std::fmt;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{Deserialize, Deserializer, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::NoReply;
use crate::TokenLogprob;

/// A field of any type that has not been read yet. Null is `None`.
pub(super) type Raw<'a> = Option<&'a RawValue>;

/// Declares a struct of [`Raw`] fields, so that one odd field cannot spoil a paid reply.
macro_rules! fields {
    ($(#[$attribute:meta])* $name:ident { $($(#[$inner:meta])* $field:ident),* $(,)? }) => {
        #[derive(Default, serde::Deserialize)]
        $(#[$attribute])*
        struct $name<'a> {
            $(#[serde(borrow)] $(#[$inner])* $field: super::lenient::Raw<'a>,)*
        }
    };
}
pub(super) use fields;

/// Declares `Body` as [`fields`] would. In the same pass it gathers the fields that are neither read nor `usual`.
macro_rules! body_with_extra {
    ({ $($field:ident),* $(,)? } $(nested $inner:ident: $kind:ty,)? usual: $usual:pat) => {
        #[derive(Default)]
        struct Body<'a> {
            $($field: super::lenient::Raw<'a>,)*
            $($inner: super::lenient::Nested<$kind>,)?
            extra: super::lenient::Extra<'a>,
        }

        impl<'a> serde::Deserialize<'a> for Body<'a> {
            fn deserialize<D: serde::Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
                from.deserialize_map(Self::default())
            }
        }

        impl<'a> serde::de::Visitor<'a> for Body<'a> {
            type Value = Self;

            fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<M: serde::de::MapAccess<'a>>(mut self, mut map: M) -> Result<Self, M::Error> {
                while let Some(key) = map.next_key::<&serde_json::value::RawValue>()? {
                    let quoted = key.get();
                    match quoted.get(1..quoted.len().saturating_sub(1)).unwrap_or_default() {
                        $(stringify!($field) => self.$field = map.next_value()?,)*
                        $(stringify!($inner) => self.$inner = map.next_value()?,)?
                        $usual => drop(map.next_value::<serde::de::IgnoredAny>()?),
                        name => self.extra.offer(name, map.next_value()?),
                    }
                }
                Ok(self)
            }
        }
    };
}
pub(super) use body_with_extra;

/// An object or list read in the same pass as its parent, which spares the answer a scan for each level.
/// Any scalar in its place is `None`.
pub(super) struct Nested<T>(pub Option<T>);

/// Which of the two a [`Nested`] type is read from; the other is passed over.
pub(super) trait Container {
    const IS_LIST: bool = false;
}

impl<T> Container for Vec<T> {
    const IS_LIST: bool = true;
}

impl<T> Default for Nested<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<'a, T: Deserialize<'a> + Container> Deserialize<'a> for Nested<T> {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self(None))
    }
}

macro_rules! pass_over {
    ($($visit:ident($($kind:ty)?)),*) => {
        $(fn $visit<E>(self $(, _: $kind)?) -> Result<Self, E> {
            Ok(self)
        })*
    };
}

impl<'a, T: Deserialize<'a> + Container> Visitor<'a> for Nested<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    fn visit_map<M: MapAccess<'a>>(self, map: M) -> Result<Self, M::Error> {
        if T::IS_LIST {
            return IgnoredAny.visit_map(map).map(|_| self);
        }
        T::deserialize(MapAccessDeserializer::new(map)).map(|read| Self(Some(read)))
    }

    fn visit_seq<S: SeqAccess<'a>>(self, list: S) -> Result<Self, S::Error> {
        if !T::IS_LIST {
            return IgnoredAny.visit_seq(list).map(|_| self);
        }
        T::deserialize(SeqAccessDeserializer::new(list)).map(|read| Self(Some(read)))
    }

    pass_over!(
        visit_unit(),
        visit_bool(bool),
        visit_u64(u64),
        visit_i64(i64),
        visit_f64(f64),
        visit_str(&str)
    );
}

/// A server's own additions to a reply, such as OpenRouter's `provider`: the log's `response_extra`.
#[derive(Default)]
pub(super) struct Extra<'a>(Vec<(&'a str, Raw<'a>)>);

impl<'a> Extra<'a> {
    /// A longer field is an echo of the prompt or its tokens, and would swell every record.
    const LONGEST: usize = 2048;
    const MOST: usize = 16;

    pub fn offer(&mut self, name: &'a str, value: Raw<'a>) {
        let fits = value.is_some_and(|value| name.len() + value.get().len() <= Self::LONGEST);
        if fits && self.0.len() < Self::MOST {
            self.0.push((name, value));
        }
    }

    pub fn json(&self) -> Option<Box<RawValue>> {
        if self.0.is_empty() {
            None
        } else {
            metadata(&self.0)
        }
    }
}

pub(super) fn body<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T, NoReply> {
    if text.trim_start().starts_with('[') {
        // Google wraps some errors in an array.
        return Err(if text.contains("\"error\"") {
            NoReply::Error(Default::default())
        } else {
            NoReply::Unreadable
        });
    }
    serde_json::from_str(text).map_err(|_| NoReply::Unreadable)
}

/// The field as a `T`, or an empty `T`.
pub(super) fn read<'a, T: Deserialize<'a> + Default>(raw: Raw<'a>) -> T {
    raw.and_then(|raw| serde_json::from_str(raw.get()).ok())
        .unwrap_or_default()
}

/// Whether an `error` field reports anything.
pub(super) fn is_error(raw: Raw<'_>) -> bool {
    raw.is_some_and(|raw| !matches!(raw.get(), "false" | "\"\"" | "{}" | "0"))
}

/// A string; half of a surrogate pair becomes U+FFFD.
pub(super) fn text(raw: Raw<'_>) -> Option<Cow<'_, str>> {
    struct Lossy;
    impl Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(str::from_utf8(bytes).map_or_else(
                |_| String::from_utf8_lossy(bytes).into_owned(),
                str::to_owned,
            ))
        }
    }
    let json = raw?.get();
    let inner = json.strip_prefix('"')?.strip_suffix('"')?;
    if !inner.contains('\\') {
        return Some(inner.into());
    }
    let general = || {
        serde_json::Deserializer::from_str(json)
            .deserialize_bytes(Lossy)
            .ok()
    };
    unescape_common(inner).or_else(general).map(Cow::Owned)
}

/// The inside of a string whose escapes are only those of JSON within JSON, in one allocation.
fn unescape_common(inner: &str) -> Option<String> {
    let (mut plain, mut bytes) = (Vec::with_capacity(inner.len()), inner.bytes());
    while let Some(byte) = bytes.next() {
        plain.push(match (byte == b'\\').then(|| bytes.next()) {
            None => byte,
            Some(Some(b'n')) => b'\n',
            Some(escaped) => escaped.filter(|escaped| matches!(escaped, b'"' | b'\\'))?,
        });
    }
    String::from_utf8(plain).ok()
}

/// A string that serves as a code, or `""`.
pub(super) fn word(raw: Raw<'_>) -> &str {
    raw.map_or("", |raw| raw.get().trim_matches('"'))
}

pub(super) fn number(raw: Raw<'_>) -> Option<f64> {
    word(raw)
        .parse()
        .ok()
        .filter(|number: &f64| number.is_finite())
}

/// A token count. One that no request could reach is junk, and would overflow a run's totals.
pub(super) fn count(raw: Raw<'_>) -> Option<u64> {
    let any = || {
        number(raw)
            .filter(|number| *number >= 0.0)
            .map(|number| number as u64)
    };
    raw?.get()
        .parse()
        .ok()
        .or_else(any)
        .filter(|count| *count < 1_000_000_000_000)
}

pub(super) fn token(text: Raw<'_>, bytes: Raw<'_>, logprob: Raw<'_>) -> TokenLogprob {
    let exact = Some(read::<Vec<u8>>(bytes)).filter(|bytes| !bytes.is_empty());
    TokenLogprob {
        bytes: exact.unwrap_or_else(|| {
            self::text(text)
                .unwrap_or_default()
                .into_owned()
                .into_bytes()
        }),
        // OpenAI writes -9999 for a token too unlikely to measure.
        logprob: number(logprob).filter(|logprob| *logprob > -9999.0),
    }
}

/// The fields that are present, as one object on one line.
pub(super) fn metadata(fields: &[(&str, Raw<'_>)]) -> Option<Box<RawValue>> {
    let present = || {
        fields
            .iter()
            .filter_map(|(name, raw)| Some((*name, (*raw)?.get())))
    };
    let mut json = String::with_capacity(
        present()
            .map(|(name, raw)| name.len() + raw.len() + 4)
            .sum::<usize>()
            + 1,
    );
    for (name, raw) in present() {
        json.extend([if json.is_empty() { "{\"" } else { ",\"" }, name, "\":"]);
        if raw.contains('\n') || raw.contains('\r') {
            // JSON has raw line breaks only between its tokens.
            json.extend(raw.split(['\n', '\r']).map(str::trim));
        } else {
            json.push_str(raw);
        }
    }
    json.push('}');
    RawValue::from_string(json).ok()
}
