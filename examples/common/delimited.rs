//! Reading rows of cells from text, whichever of the usual separators it has.

use std::path::Path;

use crate::cli::Outcome;

pub struct Row {
    pub line: usize,
    /// Trimmed, without the empty ones at the end.
    pub cells: Vec<String>,
}

pub fn read_text(path: &Path) -> Outcome<String> {
    Ok(std::fs::read_to_string(path).map_err(|error| format!("{}: {error}", path.display()))?)
}

/// The rows that aren't blank, under the separator that makes the most of the first rows `plausible`.
pub fn rows(
    text: &str,
    plausible: impl Fn(&[String]) -> bool,
) -> impl Iterator<Item = Outcome<Row>> {
    let score = |&separator: &u8| {
        split(text, separator).take(50).flatten().filter(|row| plausible(&row.cells)).count()
    };
    // The last wins a tie: `1;0,5` reads under a comma too, but was not meant to.
    split(
        text,
        [b',', b';', b'\t']
            .into_iter()
            .filter(|separator| score(separator) > 0)
            .max_by_key(score)
            .unwrap_or(b','),
    )
}

fn split(text: &str, separator: u8) -> impl Iterator<Item = Outcome<Row>> {
    let reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let (bytes, mut counted, mut line) = (text.as_bytes(), 0, 1);
    let row = move |record: csv::Result<csv::StringRecord>| -> Outcome<Row> {
        let record = record?;
        // The reader's own line number misses blank lines and lone carriage returns.
        let start = record.position().map_or(counted, |position| position.byte() as usize);
        while counted < start || matches!(bytes.get(counted), Some(b'\r' | b'\n')) {
            line += usize::from(
                bytes[counted] == b'\n'
                    || bytes[counted] == b'\r' && bytes.get(counted + 1) != Some(&b'\n'),
            );
            counted += 1;
        }
        let mut cells: Vec<String> = record.iter().map(Into::into).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        Ok(Row { line, cells })
    };
    reader.into_records().map(row).filter(|row| !row.as_ref().is_ok_and(|row| row.cells.is_empty()))
}
