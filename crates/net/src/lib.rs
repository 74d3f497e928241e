//! A run's way to the network: a resolver that leaks nothing, and a proxy that judges what passes.
//!
//! The supervisor points sockets here. Nothing starts until the first of them does.

mod connection;
mod credentials;
mod dial;
mod dns;
mod gate;
mod http;
mod network;
mod postgres;
mod rego;
mod sniff;
#[cfg(test)]
mod testing;
mod tls;

pub use dns::is_placeholder;
pub use gate::{Gate, Inspection, Origin, Ruling};
pub use network::{Destination, Network, Setup};

/// Bytes from a seed, for the tests that feed each parser rubbish.
#[cfg(test)]
fn mutations(sample: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let mut seed = 0x9e37_79b9_7f4a_7c15_u64;
    let mut next = move |below: usize| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize % below.max(1)
    };
    (0..5000).map(move |_| {
        let mut bytes = sample.to_vec();
        for _ in 0..=next(4) {
            let at = next(bytes.len());
            match next(4) {
                _ if bytes.is_empty() => {}
                0 => bytes.truncate(at),
                1 => bytes.insert(at, sample[next(sample.len())]),
                _ => bytes[at] = next(256) as u8,
            }
        }
        bytes
    })
}
