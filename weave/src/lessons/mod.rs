//! Reads lessons out of what was said and done. It quotes, and never rewords.
//!
//! | Module | Answers |
//! |---|---|
//! | `typed`, `paste` | Which sentences of a prompt did the person type, and not paste? |
//! | `instruction`, `strength` | Which of those are meant to go on holding, and how surely? |
//! | `decision` | Which sentence states a choice and its reason? |
//! | `assertion` | Which sentences does a speaker stand behind? |
//! | `terms` | Do two lessons say the same, or the opposite? |
//! | `howto`, `pitfall` | Which commands, and which ways round errors, are worth passing on? |
//!
//! Wording is weak evidence, and junk that is shown as a rule is worse than a rule that is missed. So
//! only the plainest wording counts by itself, and the rest waits to be repeated or reviewed.

mod assertion;
mod decision;
mod howto;
mod instruction;
mod paste;
mod pitfall;
mod sentence;
mod strength;
mod terms;
mod typed;

pub use self::{
    assertion::{assertions, calls_for_act},
    decision::{decision_in, typed_decision},
    howto::{Howto, runs_a_download},
    instruction::{Instruction, is_correction},
    pitfall::{Pitfall, Remedy},
    strength::{Strength, reads_as_order},
    terms::{Relation, Terms},
    typed::{typed_quotation, typed_sentences},
};
