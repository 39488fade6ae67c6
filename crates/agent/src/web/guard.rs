//! Which addresses the agent may connect to for a model.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use ipnet::IpNet;
use reqwest::Url;

/// What is not on the public internet, by IANA's registries. Of IPv6, only `2000::/3` is at all.
const PRIVATE: &str = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 \
    192.0.0.0/24 192.0.2.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
    ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
/// A gateway takes these to the IPv4 address at their end.
const NAT64: [u16; 6] = [0x64, 0xff9b, 0, 0, 0, 0];

/// Why a host is not connected to.
#[derive(Debug, thiserror::Error)]
pub(super) enum Refusal {
    #[error("the name {0} was not found")]
    Unknown(String),
    #[error(
        "{0} is a private address. Only the operator can allow it, under web.allow in loom.toml"
    )]
    Private(String),
}

/// A private place that the user has named.
#[derive(Clone, Debug)]
enum Place {
    Range(IpNet),
    Host(String, Option<u16>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Guard(Vec<Place>);

impl Guard {
    pub(super) fn allowing(places: &[String]) -> Result<Self, String> {
        let place = |text: &String| {
            let text = text.trim();
            let range = text.parse().ok().or(text.parse::<IpAddr>().ok().map(IpNet::from));
            let host = || {
                let url = Url::parse(&if text.contains("://") {
                    text.into()
                } else {
                    format!("any://{text}")
                })
                .ok()?;
                let is_bare = url.path().len() <= 1 && !text.contains('*');
                Some(Place::Host(
                    plain(url.host_str().filter(|_| is_bare)?),
                    url.port_or_known_default(),
                ))
            };
            range.map(Place::Range).or_else(host).ok_or_else(|| {
                format!(
                    "web.allow in loom.toml: {text:?} is no host, host:port or range of addresses"
                )
            })
        };
        places.iter().map(place).collect::<Result<_, _>>().map(Self)
    }

    /// The addresses of a host that may be connected to. Use these very ones: another lookup may differ.
    pub(super) async fn resolve(&self, host: &str, port: u16) -> Result<Vec<SocketAddr>, Refusal> {
        let host = plain(host);
        let found = tokio::net::lookup_host((&*host, port)).await;
        self.admit(&host, found.map_err(|_| Refusal::Unknown(host.clone()))?)
    }

    fn admit(
        &self,
        host: &str,
        found: impl Iterator<Item = SocketAddr>,
    ) -> Result<Vec<SocketAddr>, Refusal> {
        let is_named = |address: &SocketAddr| {
            let ip = address.ip().to_canonical();
            self.0.iter().any(|place| match place {
                Place::Range(range) => range.contains(&ip),
                Place::Host(name, port) => {
                    (name == host || name.parse() == Ok(ip))
                        && port.is_none_or(|it| it == address.port())
                }
            })
        };
        let allowed: Vec<_> = found.filter(|it| is_public(it.ip()) || is_named(it)).collect();
        if allowed.is_empty() { Err(Refusal::Private(host.into())) } else { Ok(allowed) }
    }
}

fn plain(host: &str) -> String {
    host.trim_matches(['[', ']']).to_lowercase()
}

fn is_public(address: IpAddr) -> bool {
    let address = match address.to_canonical() {
        IpAddr::V6(address) if address.segments().starts_with(&NAT64) => {
            let [.., a, b, c, d] = address.octets();
            Ipv4Addr::new(a, b, c, d).into()
        }
        address => address,
    };
    let mut ranges =
        PRIVATE.split_whitespace().map(|it| it.parse::<IpNet>().expect("it is a range"));
    !ranges.any(|range| range.contains(&address))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As if a lookup had given this address.
    fn admits(guard: &Guard, host: &str, address: &str, port: u16) -> bool {
        guard.admit(host, [SocketAddr::new(address.parse().unwrap(), port)].into_iter()).is_ok()
    }

    #[test]
    fn a_name_that_leads_to_a_private_address_is_refused() {
        let private = "127.0.0.1 0.0.0.0 10.1.2.3 172.31.0.1 192.168.1.1 169.254.1.1 100.64.0.1 \
            255.255.255.255 ::1 :: fd00::1 fe80::1 ff02::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1::1";
        for address in private.split_whitespace() {
            assert!(!admits(&Guard::default(), "a.example", address, 80), "{address}");
        }
        for address in ["1.2.3.4", "172.32.0.1", "2a00::1", "::ffff:1.2.3.4", "64:ff9b::102:304"] {
            assert!(admits(&Guard::default(), "a.example", address, 80), "{address}");
        }
        let both = ["10.0.0.1:80", "1.2.3.4:80"].map(|address| address.parse().unwrap());
        assert_eq!(Guard::default().admit("a.example", both.into_iter()).unwrap(), [both[1]]);
    }

    #[test]
    fn only_what_the_user_names_is_an_exception() {
        let places = ["Wiki.example", "localhost:3000", "10.8.0.0/16", "http://127.0.0.1:81/"];
        let guard = Guard::allowing(&places.map(Into::into)).unwrap();
        for (host, address, port, is_allowed) in [
            ("wiki.example", "192.168.0.9", 443, true),
            ("a.wiki.example", "192.168.0.9", 443, false),
            ("localhost", "::1", 3000, true),
            ("localhost", "127.0.0.1", 3001, false),
            ("localhost", "127.0.0.1", 81, true),
            ("a.example", "10.8.1.1", 80, true),
            ("a.example", "10.9.1.1", 80, false),
        ] {
            assert_eq!(admits(&guard, host, address, port), is_allowed, "{host}:{port}");
        }
        for wrong in ["", "*.example", "10.0.0.0/33", "a b"] {
            assert!(Guard::allowing(&[wrong.into()]).is_err(), "{wrong}");
        }
    }
}
