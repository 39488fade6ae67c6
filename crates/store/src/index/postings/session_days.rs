//! What stands around an entry in its session.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tantivy::DocAddress;

use super::{Document, Place, Postings, holders, reaches};
use crate::{derived_files::Result, index::fields};

/// How many of the entries that are looked at may be hidden or filtered out, before the whole
/// session day is looked at.
const SPARE: usize = 4;

/// An entry of a session day, with its time. The search may not be allowed to see it.
type Member = (i64, DocAddress);

/// Parts of some sessions, each in the order of time.
pub struct SessionDays(HashMap<u64, Vec<Place>>);

/// A session day, and the times in it that are asked about.
struct Asked {
    session_day: u64,
    times: Vec<i64>,
    /// In the order of time.
    members: Vec<Member>,
}

impl SessionDays {
    /// Has at least the `reach` entries on either side of each of these.
    pub fn of(postings: &Postings, documents: &[Document], reach: usize) -> Result<Self> {
        let (mut asked, mut found) = (Asked::about(postings, documents)?, HashMap::default());
        for reach in [reach + SPARE, usize::MAX] {
            let near: Vec<_> = asked.iter().map(|asked| asked.near(reach)).collect();
            let mut short = Vec::new();
            for ((it, near), shown) in asked.into_iter().zip(&near).zip(shown(postings, &near)?) {
                if near.len() - shown.len() <= SPARE || near.len() == it.members.len() {
                    found.insert(it.session_day, shown);
                } else {
                    short.push(it);
                }
            }
            asked = short;
        }
        Ok(Self(found))
    }

    /// The other entries within `reach` places, each with its distance.
    pub fn around(&self, of: &Document, reach: usize) -> impl Iterator<Item = (usize, &Place)> {
        let session_day = self.0.get(&of.session_day).map_or(&[][..], Vec::as_slice);
        let at = session_day.partition_point(|place| place.position < of.position);
        let places = at.saturating_sub(reach)..session_day.len().min(at + reach + 1);
        places.filter(move |place| *place != at).map(move |it| (it.abs_diff(at), &session_day[it]))
    }
}

impl Asked {
    fn about(postings: &Postings, documents: &[Document]) -> Result<Vec<Self>> {
        let mut times = BTreeMap::<_, Vec<_>>::new();
        for document in documents.iter().filter(|document| document.session_day != 0) {
            times.entry(document.session_day).or_default().push(document.position.time);
        }
        let ask = |(session_day, mut times): (u64, Vec<i64>)| {
            let (term, mut members) = (fields::session_day_term(session_day), Vec::new());
            let segments = postings.index.segments.iter().zip(&postings.index.columns);
            for (segment, (reader, columns)) in (0..).zip(segments) {
                if !columns.may_have_session_day(reader, session_day) {
                    continue;
                }
                let ids = holders(reader, &term)?;
                let addresses = ids.iter().map(|id| DocAddress::new(segment, *id));
                members.extend(columns.times(&ids).zip(addresses));
            }
            times.sort_unstable();
            members.sort_by_key(|(time, _)| *time);
            Ok(Self { session_day, times, members })
        };
        times.into_iter().map(ask).collect()
    }

    /// The members within `reach` places of a time. Those of one moment have no order yet, so they
    /// are taken or left together.
    fn near(&self, reach: usize) -> Vec<DocAddress> {
        let start_of = |time| self.members.partition_point(|(start, _)| *start < time);
        let end_of = |time| self.members.partition_point(|(start, _)| *start <= time);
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
fn shown(postings: &Postings, groups: &[Vec<DocAddress>]) -> Result<Vec<Vec<Place>>> {
    let numbered = groups.iter().zip(0..);
    let mut order: Vec<(_, usize)> =
        numbered.flat_map(|(group, nth)| group.iter().map(move |it| (*it, nth))).collect();
    order.sort_unstable_by_key(|(address, _)| *address);
    let mut shown = vec![Vec::new(); groups.len()];
    for run in order.chunk_by(|a, b| a.0.segment_ord == b.0.segment_ord) {
        let segment = run[0].0.segment_ord;
        let mut filter = postings.filter.scorer(postings.segment(segment), 1.0)?;
        for (address, nth) in run.iter().filter(|(it, _)| reaches(&mut filter, it.doc_id)) {
            shown[*nth].extend(postings.place(segment, address.doc_id));
        }
    }
    for places in &mut shown {
        places.sort_unstable_by_key(|place| place.position);
    }
    Ok(shown)
}
