//! What stands around an entry in its session.

use std::collections::BTreeMap;

use foldhash::HashMap;
use tantivy::DocAddress;

use super::{Document, Place, Postings};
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
        let mut found = HashMap::default();
        for asked in Asked::about(postings, documents)? {
            let near = asked.near(reach + SPARE);
            let mut places = shown(postings, &near)?;
            if near.len() - places.len() > SPARE && near.len() < asked.members.len() {
                places = shown(postings, &asked.near(usize::MAX))?;
            }
            found.insert(asked.session_day, places);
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
            for (number, segment) in (0..).zip(postings.segments) {
                if segment.terms.may_have_session_day(session_day)? {
                    let ids = segment.terms.holders(&term)?;
                    let addresses = ids.iter().map(|id| DocAddress::new(number, *id));
                    members.extend(segment.columns.times(&ids).into_iter().zip(addresses));
                }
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

/// Those of these that the search may see, in the order of time.
fn shown(postings: &Postings, addresses: &[DocAddress]) -> Result<Vec<Place>> {
    let places = addresses.iter().filter_map(|address| postings.place(*address).transpose());
    let mut places = places.collect::<Result<Vec<_>>>()?;
    places.sort_unstable_by_key(|place| place.position);
    Ok(places)
}
