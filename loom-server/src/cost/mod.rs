//! What models cost, and how many tokens each entity has used.

mod prices;
mod spending;

pub(crate) use self::{
    prices::{PRICES_FILE, PriceTable},
    spending::Spending,
};
