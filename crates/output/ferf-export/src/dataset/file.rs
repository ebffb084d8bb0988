//! One Parquet file, written a row group at a time.

use std::fs::File;
use std::sync::Arc;

use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::errors::Result;
use parquet::file::metadata::KeyValue;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::SCHEMA_VERSION;

const GROUP_ROWS: usize = 1 << 16;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Drawn from few values, like most ids.
    Repeated,
    /// Close to the one before, like a time.
    Rising,
    /// Each value is new.
    Unique,
    Unsigned,
    Text,
}

/// A table's name and columns. Every table also has `recording_id`, which comes first.
pub struct Layout {
    pub name: &'static str,
    pub columns: &'static [(&'static str, Kind)],
}

pub struct TableFile {
    layout: &'static Layout,
    writer: SerializedFileWriter<File>,
    /// The waiting rows, by column. Each kind is in the order of the layout.
    numbers: Vec<Vec<i64>>,
    texts: Vec<Vec<ByteArray>>,
    rows: usize,
}

impl TableFile {
    pub fn create(file: File, layout: &'static Layout) -> Result<TableFile> {
        let version = KeyValue::new("ferf.schema_version".into(), SCHEMA_VERSION.to_string());
        let mut properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_key_value_metadata(Some(vec![version]));
        let mut fields = String::from("required int64 recording_id;");
        for &(name, kind) in layout.columns {
            fields += &match kind {
                Kind::Text => format!("required binary {name} (STRING);"),
                Kind::Unsigned => format!("required int64 {name} (INTEGER(64, false));"),
                _ => format!("required int64 {name};"),
            };
            if matches!(kind, Kind::Rising | Kind::Unique) {
                let encoding =
                    if kind == Kind::Rising { Encoding::DELTA_BINARY_PACKED } else { Encoding::PLAIN };
                properties = properties
                    .set_column_dictionary_enabled(name.into(), false)
                    .set_column_encoding(name.into(), encoding);
            }
        }
        let schema = Arc::new(parse_message_type(&format!("message {} {{ {fields} }}", layout.name))?);
        let writer = SerializedFileWriter::new(file, schema, Arc::new(properties.build()))?;
        let texts = layout.columns.iter().filter(|column| column.1 == Kind::Text).count();
        let numbers = vec![Vec::new(); layout.columns.len() - texts];
        Ok(TableFile { layout, writer, numbers, texts: vec![Vec::new(); texts], rows: 0 })
    }

    /// Adds a row, and says whether it is time to flush.
    #[inline]
    pub fn push(&mut self, numbers: &[u64], texts: impl IntoIterator<Item = ByteArray>) -> bool {
        self.numbers.iter_mut().zip(numbers).for_each(|(column, &number)| column.push(number as i64));
        self.texts.iter_mut().zip(texts).for_each(|(column, text)| column.push(text));
        self.rows += 1;
        self.rows >= GROUP_ROWS
    }

    pub fn flush(&mut self, recording: u64) -> Result<()> {
        if self.rows == 0 {
            return Ok(());
        }
        let mut recording = vec![recording as i64; std::mem::take(&mut self.rows)];
        let (mut numbers, mut texts) =
            (std::iter::once(&mut recording).chain(&mut self.numbers), self.texts.iter_mut());
        let mut group = self.writer.next_row_group()?;
        for kind in std::iter::once(Kind::Repeated).chain(self.layout.columns.iter().map(|column| column.1)) {
            let Some(mut column) = group.next_column()? else { break };
            if kind == Kind::Text {
                if let Some(values) = texts.next() {
                    column.typed::<ByteArrayType>().write_batch(values, None, None)?;
                    values.clear();
                }
            } else if let Some(values) = numbers.next() {
                column.typed::<Int64Type>().write_batch(values, None, None)?;
                values.clear();
            }
            column.close()?;
        }
        group.close().map(drop)
    }

    pub fn close(mut self, recording: u64) -> Result<()> {
        self.flush(recording)?;
        Ok(self.writer.into_inner()?.sync_all()?)
    }
}
