//! JSON that only one reading fits: no object repeats a member.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;

use serde::Deserialize;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};

use crate::{Excerpt, TokenError};

/// Parses a JSON object, refusing one that repeats a member at any depth. `malformed` is the
/// message for any other fault, since the parser's own may quote the token.
pub(crate) fn parse_object<'a, T: Deserialize<'a>>(
    json: &'a [u8],
    malformed: &'static str,
) -> Result<T, TokenError> {
    let malformed = TokenError::Malformed(malformed);
    let Some(json) = str::from_utf8(json)
        .ok()
        .filter(|json| json.trim_start().starts_with('{'))
    else {
        return Err(malformed);
    };
    let repeated = Cell::new(None);
    UniqueMembers(&repeated)
        .deserialize(&mut serde_json::Deserializer::from_str(json))
        .and_then(|()| serde_json::from_str(json))
        .map_err(|_| {
            repeated
                .take()
                .map_or(malformed, TokenError::RepeatedMember)
        })
}

/// Walks a value, and leaves the first repeated member's name in the cell.
#[derive(Clone, Copy)]
struct UniqueMembers<'a>(&'a Cell<Option<Excerpt>>);

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct MemberName<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> DeserializeSeed<'de> for UniqueMembers<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_any(self)
    }
}

macro_rules! accept_scalars {
    ($($method:ident($($scalar:ty)?)),*) => {
        $(fn $method<E>(self $(, _: $scalar)?) -> Result<(), E> { Ok(()) })*
    };
}

impl<'de> Visitor<'de> for UniqueMembers<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    accept_scalars! {
        visit_unit(), visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        let mut names = Vec::with_capacity(16);
        while let Some(name) = members.next_key::<MemberName<'de>>()? {
            names.push(name);
            members.next_value_seed(self)?;
        }
        names.sort_unstable();
        match names.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => {
                self.0.set(Some(pair[0].0.as_ref().into()));
                Err(de::Error::custom("repeated member"))
            }
            None => Ok(()),
        }
    }
}
