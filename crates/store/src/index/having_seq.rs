//! A query for entries by their `seq`, which has a column and no terms.

use std::sync::Arc;

use tantivy::{
    DocId, DocSet, Score, SegmentReader, TERMINATED, TantivyError,
    index::SegmentId,
    query::{ConstScorer, EmptyScorer, EnableScoring, Explanation, Query, Scorer, Weight},
};

use super::columns::Columns;

#[derive(Clone, Debug)]
pub(super) struct HavingSeq {
    /// In order.
    pub(super) seqs: Arc<[u64]>,
    /// A segment in which it finds nothing.
    pub(super) spared: Option<SegmentId>,
}

impl Query for HavingSeq {
    fn weight(&self, _: EnableScoring<'_>) -> tantivy::Result<Box<dyn Weight>> {
        Ok(Box::new(self.clone()))
    }
}

impl Weight for HavingSeq {
    fn scorer(&self, segment: &SegmentReader, boost: Score) -> tantivy::Result<Box<dyn Scorer>> {
        if self.spared == Some(segment.segment_id()) {
            return Ok(Box::new(EmptyScorer));
        }
        let ids = Ids(Columns::of(segment)?.ids_of(&self.seqs).into_iter());
        Ok(Box::new(ConstScorer::new(ids, boost)))
    }

    fn explain(&self, _: &SegmentReader, _: DocId) -> tantivy::Result<Explanation> {
        Err(TantivyError::InvalidArgument("this query has no scores to explain".into()))
    }
}

struct Ids(std::vec::IntoIter<DocId>);

impl DocSet for Ids {
    fn advance(&mut self) -> DocId {
        self.0.next();
        self.doc()
    }

    fn doc(&self) -> DocId {
        self.0.as_slice().first().copied().unwrap_or(TERMINATED)
    }

    fn size_hint(&self) -> u32 {
        self.0.len().try_into().unwrap_or(u32::MAX)
    }
}
