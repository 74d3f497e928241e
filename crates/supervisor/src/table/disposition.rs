//! What a row of the table can say.

use crate::call::Handler;

/// What the filter does with a call.
#[derive(Clone)]
pub enum Disposition {
    Pass,
    /// Returns this errno. 0 makes the call seem to succeed.
    Fail(i32),
    Trap(Handler),
    If(Test, Box<Disposition>, Box<Disposition>),
}

/// A condition on a call's arguments.
#[derive(Clone, Copy)]
pub enum Test {
    /// Looks at the low half of an argument, as the kernel does for an `int`.
    Masked {
        index: usize,
        mask: u32,
        value: u32,
    },
    IsNull(usize),
}

/// Holds if the argument has this value.
pub fn is(index: usize, value: impl Into<i64>) -> Test {
    Test::Masked { index, mask: u32::MAX, value: value.into() as u32 }
}

/// Holds if the argument has none of these bits.
pub fn lacks(index: usize, bits: impl Into<i64>) -> Test {
    Test::Masked { index, mask: bits.into() as u32, value: 0 }
}

/// The disposition of the first test that holds.
pub fn first(
    cases: impl IntoIterator<Item = (Test, Disposition), IntoIter: DoubleEndedIterator>,
    otherwise: Disposition,
) -> Disposition {
    cases.into_iter().rfold(otherwise, |rest, (test, disposition)| {
        Disposition::If(test, disposition.into(), rest.into())
    })
}

pub fn only_if(needed: bool, disposition: Disposition) -> Disposition {
    if needed { disposition } else { Disposition::Pass }
}
