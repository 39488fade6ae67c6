//! A new segment of the search index, gathered in memory and written in tantivy's format.
//!
//! tantivy reads, merges and deletes from it like any other. Its own writer would do as well, at
//! several times the cost.

use std::borrow::Cow;

use loom_schemas::Entry;
use tantivy::{
    DocId, Index, SegmentMeta, TantivyDocument,
    columnar::{ColumnType, ColumnarWriter},
    directory::TerminatingWrite,
    fieldnorm::{FieldNormReaders, FieldNormsSerializer, FieldNormsWriter},
    index::{Segment, SegmentComponent},
    postings::InvertedIndexSerializer,
    schema::Field,
    store::StoreWriter,
};

use super::{
    analyzer,
    fields::{self, Numbers, TEXT_FIELD},
    inverter::{Inverter, Key, TermId, count},
    stems::Stems,
};

/// What an entry takes beside its terms.
const ENTRY_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct SegmentBuilder {
    /// By the field's number.
    fields: Vec<Inverter>,
    /// The term of each spelling so far, so that a word costs one lookup.
    spellings: foldhash::HashMap<Key, TermId>,
    stems: Stems,
    /// How many words each entry has.
    lengths: Vec<u32>,
    columns: ColumnarWriter,
}

impl SegmentBuilder {
    pub(super) fn bytes(&self) -> usize {
        self.fields.iter().map(Inverter::bytes).sum::<usize>() + self.lengths.len() * ENTRY_BYTES
    }

    pub(super) fn add(&mut self, entry: &Entry) {
        let texts: Vec<_> = entry.texts().collect();
        let (id, numbers) = (count(self.lengths.len()), Numbers::of(entry, &texts));
        self.columns.record_numerical(id, fields::TIME, numbers.time);
        for (column, number) in numbers.unsigned() {
            self.columns.record_numerical(id, column, number);
        }
        self.fields.resize_with(fields::COUNT, Inverter::default);
        for term in fields::terms(entry, &numbers) {
            let field = &mut self.fields[term.field().field_id() as usize];
            let term = field.term(term.serialized_value_bytes());
            field.mention(id, term, 0);
        }
        let length = self.add_words(id, &texts);
        self.lengths.push(length);
    }

    /// Returns how many there were.
    fn add_words(&mut self, id: DocId, texts: &[Cow<str>]) -> u32 {
        let (field, mut form) = (&mut self.fields[TEXT_FIELD.field_id() as usize], String::new());
        analyzer::number_words(texts, |spelling, position| {
            let term = match self.spellings.get(spelling.as_bytes()) {
                Some(term) => *term,
                None if analyzer::form(&mut self.stems, spelling, &mut form) => {
                    let term = field.term(form.as_bytes());
                    self.spellings.insert(spelling.as_bytes().into(), term);
                    term
                }
                None => return false,
            };
            field.mention(id, term, position);
            true
        })
    }

    /// Writes its files, if it has any entry. The index does not yet count them as its own.
    pub(super) fn write(self, index: &Index) -> tantivy::Result<Option<SegmentMeta>> {
        let Self { fields, spellings, lengths, mut columns, .. } = self;
        drop(spellings);
        if lengths.is_empty() {
            return Ok(None);
        }
        let segment = index.new_segment().with_max_doc(count(lengths.len()));
        write_lengths(&segment, &lengths)?;
        write_postings(&segment, fields)?;
        write_store(&segment)?;

        columns.record_column_type(fields::TIME, ColumnType::I64, false);
        for (column, _) in Numbers::default().unsigned() {
            columns.record_column_type(column, ColumnType::U64, false);
        }
        let mut file = segment.open_write(SegmentComponent::FastFields)?;
        columns.serialize(segment.meta().max_doc(), None, &mut file)?;
        file.terminate()?;
        Ok(Some(segment.meta().clone()))
    }
}

fn write_lengths(segment: &Segment, lengths: &[u32]) -> tantivy::Result<()> {
    let mut norms = FieldNormsWriter::for_schema(&segment.schema());
    for (id, length) in (0..).zip(lengths) {
        norms.record(id, TEXT_FIELD, *length);
    }
    let file = segment.open_write(SegmentComponent::FieldNorms)?;
    Ok(norms.serialize(FieldNormsSerializer::from_write(file)?, None)?)
}

fn write_postings(segment: &Segment, fields: Vec<Inverter>) -> tantivy::Result<()> {
    let norms = FieldNormReaders::open(segment.open_read(SegmentComponent::FieldNorms)?)?;
    let mut files = InvertedIndexSerializer::open(segment)?;
    for (field, inverter) in (0..).map(Field::from_field_id).zip(fields) {
        if inverter.mentions() > 0 {
            let part =
                files.new_field(field, inverter.mentions() as u64, norms.get_field(field)?)?;
            inverter.write(part, field == TEXT_FIELD)?;
        }
    }
    Ok(files.close()?)
}

/// Nothing is stored, and yet a merge expects a place for each entry.
fn write_store(segment: &Segment) -> tantivy::Result<()> {
    let (settings, schema) = (segment.index().settings(), segment.schema());
    let file = segment.open_write(SegmentComponent::Store)?;
    let mut store =
        StoreWriter::new(file, settings.docstore_compression, settings.docstore_blocksize, false)?;
    let nothing = TantivyDocument::default();
    for _ in 0..segment.meta().max_doc() {
        store.store(&nothing, &schema)?;
    }
    Ok(store.close()?)
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;
    use loom_schemas::{Json, Name, NewEntry};

    use crate::{
        index::{Field, IndexSnapshot, Predicate, Sort},
        records::complete,
    };

    #[test]
    fn a_segment_answers_as_a_scan_of_its_entries_does() {
        let mut random = fastrand::Rng::with_seed(1);
        let words = ["replicator", "Relays", "getURL", "url", "é", "日本", "C++", "42", "-"];
        let mut text = |most| {
            let words: Vec<_> =
                (0..random.usize(1..most)).filter_map(|_| random.choice(words)).collect();
            words.join(" ")
        };
        let entries: Vec<_> = (1..=700)
            .map(|seq| {
                let new = NewEntry::new(
                    Name::known("cairn"),
                    [text(5), "x".repeat(200), text(5)].join(" "),
                )
                .with_raw(Json::of(&[text(4), text(4)]))
                .with_project(text(2));
                loom_schemas::Entry {
                    seq,
                    ..complete(new, Name::known("cairn"), Timestamp::UNIX_EPOCH)
                }
            })
            .collect();
        let (snapshot, mut matches) = (IndexSnapshot::of_entries(&entries), 0);
        for _ in 0..100 {
            for predicate in [Predicate::Mentions(text(4)), Field::Project.is(&text(2))] {
                let found = snapshot.list(&predicate, Sort::FirstArrived, 1000, |_| true).unwrap();
                let expected = entries.iter().filter(|it| predicate.holds(it)).map(|it| it.seq);
                assert!(found.iter().map(|position| position.seq).eq(expected), "{predicate:?}");
                matches += found.len();
            }
        }
        assert!(matches > 10_000);
    }
}
