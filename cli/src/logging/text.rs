//! The fields of a line in the text format.

use std::fmt::{self, Debug};

use tracing::field::{Field, Visit};
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::FormatFields;
use tracing_subscriber::fmt::format::Writer;

use crate::terminal;

/// Writes `message name=value …`. Unlike the default, no value can start a line or a field.
pub(super) struct TextFields;

impl<'w> FormatFields<'w> for TextFields {
    fn format_fields<R: RecordFields>(&self, out: Writer<'w>, fields: R) -> fmt::Result {
        let mut line = TextLine {
            out,
            separator: "",
            result: Ok(()),
        };
        fields.record(&mut line);
        line.result
    }
}

struct TextLine<'w> {
    out: Writer<'w>,
    separator: &'static str,
    result: fmt::Result,
}

impl Visit for TextLine<'_> {
    fn record_str(&mut self, field: &Field, value: &str) {
        let separator = std::mem::replace(&mut self.separator, " ");
        let is_bare = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'=' | b'\\');
        let written = match field.name() {
            "message" => write!(self.out, "{separator}{}", terminal::escaped(value)),
            // Unlike `all`, this looks at many bytes at once.
            name if (value.bytes()).fold(true, |all, byte| all & is_bare(byte)) => {
                [separator, name, "=", value]
                    .into_iter()
                    .try_for_each(|piece| self.out.write_str(piece))
            }
            name => write!(self.out, "{separator}{name}={value:?}"),
        };
        self.result = self.result.and(written);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}
