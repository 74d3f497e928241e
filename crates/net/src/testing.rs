//! What the property tests share.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

/// The same cases on every run.
pub fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

#[derive(Clone, Debug)]
enum Edit {
    Truncate,
    Replace(u8),
    /// Inserts one of the sample's own bytes, which is likelier to mean something.
    Insert(Index),
}

/// `sample` with up to four edits.
pub fn mutations_of(sample: &[u8]) -> impl Strategy<Value = Vec<u8>> + use<> {
    let sample = sample.to_vec();
    let edit = prop_oneof![
        1 => Just(Edit::Truncate),
        2 => any::<u8>().prop_map(Edit::Replace),
        2 => any::<Index>().prop_map(Edit::Insert),
    ];
    prop::collection::vec((any::<Index>(), edit), 0..5).prop_map(move |edits| {
        let mut bytes = sample.clone();
        for (place, edit) in edits {
            if bytes.is_empty() {
                break;
            }
            let at = place.index(bytes.len());
            match edit {
                Edit::Truncate => bytes.truncate(at),
                Edit::Replace(byte) => bytes[at] = byte,
                Edit::Insert(from) => bytes.insert(at, *from.get(&sample)),
            }
        }
        bytes
    })
}
