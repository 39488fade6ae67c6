//! What stands around an entry in its session.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tantivy::DocAddress;

use super::{Document, Place, Postings, holders, reaches};
use crate::index::{IndexError, fields};

/// How many of the entries that are looked at may be hidden or filtered out, before the whole
/// sitting is looked at.
const SPARE: usize = 4;

/// An entry of a sitting, with its time. The search may not be allowed to see it.
type Member = (i64, DocAddress);

/// Parts of some sessions, each in the order of time.
pub(crate) struct Sittings(HashMap<u64, Vec<Place>>);

/// A sitting, and the times in it that are asked about.
struct Asked {
    sitting: u64,
    times: Vec<i64>,
    /// In the order of time.
    members: Vec<Member>,
}

impl Sittings {
    /// Has at least the `reach` entries on either side of each of these.
    pub(crate) fn of(
        postings: &Postings,
        documents: &[Document],
        reach: usize,
    ) -> Result<Self, IndexError> {
        let (mut asked, mut found) = (Asked::about(postings, documents)?, HashMap::default());
        for reach in [reach + SPARE, usize::MAX] {
            let near: Vec<_> = asked.iter().map(|it| it.near(reach)).collect();
            let mut short = Vec::new();
            for ((it, near), shown) in asked.into_iter().zip(&near).zip(shown(postings, &near)?) {
                if near.len() - shown.len() <= SPARE || near.len() == it.members.len() {
                    found.insert(it.sitting, shown);
                } else {
                    short.push(it);
                }
            }
            asked = short;
        }
        Ok(Self(found))
    }

    /// The other entries within `reach` places, each with its distance.
    pub(crate) fn around(
        &self,
        of: &Document,
        reach: usize,
    ) -> impl Iterator<Item = (usize, &Place)> {
        let sitting = self.0.get(&of.sitting).map_or(&[][..], Vec::as_slice);
        let at = sitting.partition_point(|it| it.position < of.position);
        let places = at.saturating_sub(reach)..sitting.len().min(at + reach + 1);
        places.filter(move |it| *it != at).map(move |it| (it.abs_diff(at), &sitting[it]))
    }
}

impl Asked {
    fn about(postings: &Postings, documents: &[Document]) -> Result<Vec<Self>, IndexError> {
        let mut times = BTreeMap::<_, Vec<_>>::new();
        for document in documents.iter().filter(|it| it.sitting != 0) {
            times.entry(document.sitting).or_default().push(document.position.time);
        }
        let ask = |(sitting, mut times): (u64, Vec<i64>)| {
            let (term, mut members) = (fields::sitting_term(sitting), Vec::new());
            let segments = postings.searcher.segment_readers().iter().zip(postings.columns);
            for (segment, (reader, columns)) in (0..).zip(segments) {
                if !columns.may_have_sitting(reader, sitting) {
                    continue;
                }
                let ids = holders(reader, &term)?;
                let addresses = ids.iter().map(|id| DocAddress::new(segment, *id));
                members.extend(columns.times(&ids).zip(addresses));
            }
            times.sort_unstable();
            members.sort_by_key(|(time, _)| *time);
            Ok(Self { sitting, times, members })
        };
        times.into_iter().map(ask).collect()
    }

    /// The members within `reach` places of a time. Those of one moment have no order yet, so they
    /// are taken or left together.
    fn near(&self, reach: usize) -> Vec<DocAddress> {
        let start_of = |time| self.members.partition_point(|(it, _)| *it < time);
        let end_of = |time| self.members.partition_point(|(it, _)| *it <= time);
        let (mut near, mut taken) = (Vec::new(), 0);
        for &time in &self.times {
            let first = start_of(time).saturating_sub(reach);
            let last = end_of(time).saturating_add(reach).min(self.members.len()) - 1;
            let (start, end) = (start_of(self.members[first].0), end_of(self.members[last].0));
            near.extend(self.members[start.max(taken)..end].iter().map(|(_, address)| address));
            taken = end;
        }
        near
    }
}

/// Of each group, those that the search may see, in the order of time.
fn shown(postings: &Postings, groups: &[Vec<DocAddress>]) -> Result<Vec<Vec<Place>>, IndexError> {
    let numbered = groups.iter().zip(0..);
    let mut order: Vec<(_, usize)> =
        numbered.flat_map(|(group, nth)| group.iter().map(move |it| (*it, nth))).collect();
    order.sort_unstable_by_key(|(address, _)| *address);
    let mut shown = vec![Vec::new(); groups.len()];
    for run in order.chunk_by(|a, b| a.0.segment_ord == b.0.segment_ord) {
        let segment = run[0].0.segment_ord;
        let mut filter = postings.filter.scorer(postings.searcher.segment_reader(segment), 1.0)?;
        for (address, nth) in run.iter().filter(|(it, _)| reaches(&mut filter, it.doc_id)) {
            shown[*nth].extend(postings.place(segment, address.doc_id));
        }
    }
    for places in &mut shown {
        places.sort_unstable_by_key(|place| place.position);
    }
    Ok(shown)
}
