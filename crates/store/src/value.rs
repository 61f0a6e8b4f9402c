//! How Rust values become columns: integers and text, and nothing else.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use offpeak_core::model::amount::Usd;
use offpeak_core::model::error::{Fault, StoreError, StoreResult};
use offpeak_core::model::name::{
    Account, CardId, HostName, JobName, PoolName, QuotaName, QuotaRef,
};
use offpeak_core::model::process::ProcessId;
use offpeak_core::model::zone::Zone;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value<'a> {
    Null,
    Int(i64),
    Text(Cow<'a, str>),
}

impl Value<'_> {
    /// As both databases can hold it: PostgreSQL's text has no NUL.
    pub(crate) fn portable(&self) -> Value<'static> {
        match self {
            Self::Null => Value::Null,
            Self::Int(number) => Value::Int(*number),
            Self::Text(text) => Value::Text(text.replace('\0', "\u{fffd}").into()),
        }
    }
}

pub trait ToValue {
    fn to_value(&self) -> Value<'_>;
}

pub trait FromValue: Sized {
    /// `None` if the column does not hold such a value.
    fn from_value(value: &Value<'_>) -> Option<Self>;
}

/// The columns of one row, taken from left to right.
pub struct Row<'a> {
    columns: std::slice::Iter<'a, Value<'a>>,
}

impl<'a> Row<'a> {
    pub fn new(columns: &'a [Value<'a>]) -> Self {
        Self { columns: columns.iter() }
    }

    /// The columns that have not been taken.
    pub fn rest(&self) -> &[Value<'a>] {
        self.columns.as_slice()
    }

    pub fn take<T: FromValue>(&mut self) -> StoreResult<T> {
        let value = self.columns.next();
        value.and_then(T::from_value).ok_or_else(|| {
            let wanted = std::any::type_name::<T>();
            StoreError::new(
                Fault::Unusable,
                format!("the store is damaged: {value:?} is no {wanted}"),
            )
            .with_hint("restore it from a backup")
        })
    }
}

impl ToValue for Value<'_> {
    fn to_value(&self) -> Value<'_> {
        self.clone()
    }
}

impl FromValue for Value<'static> {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        Some(match value {
            Value::Null => Self::Null,
            Value::Int(number) => Self::Int(*number),
            Value::Text(text) => Self::Text(text.to_string().into()),
        })
    }
}

impl ToValue for str {
    fn to_value(&self) -> Value<'_> {
        Value::Text(self.into())
    }
}

impl<T: ToValue + ?Sized> ToValue for &T {
    fn to_value(&self) -> Value<'_> {
        T::to_value(self)
    }
}

impl<T: ToValue> ToValue for Option<T> {
    fn to_value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::to_value)
    }
}

impl<T: FromValue> FromValue for Option<T> {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        match value {
            Value::Null => Some(None),
            other => T::from_value(other).map(Some),
        }
    }
}

/// Stores each type as the text that its `Display` writes and its `FromStr` reads.
macro_rules! text_columns {
    ($($type:ty),+ $(,)?) => {$(
        impl $crate::value::ToValue for $type {
            fn to_value(&self) -> $crate::value::Value<'_> {
                $crate::value::Value::Text(self.to_string().into())
            }
        }

        impl $crate::value::FromValue for $type {
            fn from_value(value: &$crate::value::Value<'_>) -> Option<Self> {
                match value {
                    $crate::value::Value::Text(text) => text.parse().ok(),
                    _ => None,
                }
            }
        }
    )+};
}

/// Stores a type as an integer, given the conversion each way.
macro_rules! integer_column {
    ($type:ty, $write:expr, $read:expr) => {
        impl $crate::value::ToValue for $type {
            fn to_value(&self) -> $crate::value::Value<'_> {
                let write: fn(&$type) -> i64 = $write;
                $crate::value::Value::Int(write(self))
            }
        }

        impl $crate::value::FromValue for $type {
            fn from_value(value: &$crate::value::Value<'_>) -> Option<Self> {
                let read: fn(i64) -> Option<$type> = $read;
                match value {
                    $crate::value::Value::Int(number) => read(*number),
                    _ => None,
                }
            }
        }
    };
}

pub(crate) use text_columns;

text_columns!(String, Date, DateTime, Zone, ProcessId);
text_columns!(JobName, PoolName, QuotaName, QuotaRef, Account, CardId, HostName);

integer_column!(i64, |number| *number, Some);
integer_column!(u8, |number| (*number).into(), |number| number.try_into().ok());
integer_column!(u32, |number| (*number).into(), |number| number.try_into().ok());
integer_column!(u64, |number| (*number).try_into().unwrap_or(i64::MAX), |number| number
    .try_into()
    .ok());
integer_column!(NonZeroU32, |number| number.get().into(), |number| NonZeroU32::new(
    number.try_into().ok()?
));
integer_column!(Usd, |usd| usd.millionths().try_into().unwrap_or(i64::MAX), |number| {
    number.try_into().ok().map(Usd::from_millionths)
});
integer_column!(bool, |flag| (*flag).into(), |number| Some(number != 0));
integer_column!(Timestamp, |instant| instant.as_microsecond(), |micros| {
    Timestamp::from_microsecond(micros).ok()
});
integer_column!(Duration, |length| length.as_micros().try_into().unwrap_or(i64::MAX), |micros| {
    micros.try_into().ok().map(Duration::from_micros)
});

/// A column that holds a value as JSON.
pub struct Json<T>(pub T);

impl<T: serde::Serialize> ToValue for Json<T> {
    fn to_value(&self) -> Value<'_> {
        serde_json::to_string(&self.0).map_or(Value::Null, |text| Value::Text(text.into()))
    }
}

impl<T: serde::de::DeserializeOwned> FromValue for Json<T> {
    fn from_value(value: &Value<'_>) -> Option<Self> {
        match value {
            Value::Text(text) => serde_json::from_str(text).ok().map(Self),
            _ => None,
        }
    }
}
