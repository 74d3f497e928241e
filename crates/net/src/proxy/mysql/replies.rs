//! Matches the server's packets to the commands that they answer, to learn which succeeded.
//!
//! The form of a result set depends on many capabilities. Sequence numbers do not: each reply
//! starts again from the number that follows its command's.

use std::collections::VecDeque;
use std::sync::Arc;

use super::packets::{EOF, ERROR, OK};
use crate::database::ownership::{Ledger, Outcome, Plan, Transaction};
use crate::wire::Reader;

const MORE_RESULTS: u16 = 0x0008;
/// MariaDB reports progress in error packets with this code.
const PROGRESS: [u8; 2] = [0xff, 0xff];
/// A login's confirmation is this long only if it proves the server's certificate.
const MIN_CERTIFICATE_PROOF: usize = 64;

pub enum Expected {
    Results(Arc<Plan>),
    StatementId(Arc<Plan>),
    /// The reply to a command of reins's own.
    Own,
}

pub enum Observed {
    /// The id of a statement that has a plan.
    Prepared(u32, Arc<Plan>),
    /// The first packet of a reply that is not for the client.
    OwnReply,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    /// The latest reply's outcome is known.
    #[default]
    Settled,
    /// It has consisted of confirmations so far.
    Confirming,
    /// It has rows, among which a confirmation cannot be told.
    Rows,
}

#[derive(Default)]
pub struct Replies {
    /// The replies that have not begun, each with its first sequence number.
    expected: VecDeque<(Expected, u8)>,
    state: State,
    pub last_sequence: u8,
    /// Whether the last packet could have ended a reply, or a command has been sent since.
    may_have_ended: bool,
    pub has_seen_command: bool,
    has_certificate_proof: bool,
}

impl Replies {
    pub fn expect(&mut self, expected: Expected, sequence: u8) {
        self.expected.push_back((expected, sequence));
        self.may_have_ended = true;
    }

    /// Takes in the start of a packet.
    pub fn observe(
        &mut self,
        packet: &[u8],
        sequence: u8,
        ledger: &mut Ledger,
    ) -> Option<Observed> {
        let kind = packet.first().copied();
        // In a long reply the numbers wrap round, and so reach that of a first packet again.
        let continues = sequence == self.last_sequence.wrapping_add(1) && !self.may_have_ended;
        let begun = self.expected.pop_front_if(|(_, first)| *first == sequence && !continues);
        self.may_have_ended = matches!(kind, Some(EOF | ERROR));
        if !self.has_seen_command {
            self.has_certificate_proof = kind == Some(OK) && packet.len() > MIN_CERTIFICATE_PROOF;
        }
        if begun.is_some() {
            self.settle(Outcome::Succeeded, ledger);
            self.state = State::Confirming;
        }
        match (kind, begun) {
            (_, Some((Expected::Own, _))) => {
                self.settle(Outcome::Succeeded, ledger);
                return Some(Observed::OwnReply);
            }
            (Some(ERROR), _) if packet[1..].starts_with(&PROGRESS) => {}
            (Some(ERROR), _) => self.settle(Outcome::Failed, ledger),
            (Some(OK), Some((Expected::StatementId(plan), _))) => {
                self.settle(Outcome::Succeeded, ledger);
                let id = Reader(&packet[1..]).u32_le()?;
                return if plan.is_empty() { None } else { Some(Observed::Prepared(id, plan)) };
            }
            (Some(OK), _) if self.state == State::Confirming && has_more_results(packet) => {}
            (Some(OK), _) if self.state == State::Confirming => {
                self.settle(Outcome::Succeeded, ledger)
            }
            _ if self.state == State::Confirming => self.state = State::Rows,
            _ => {}
        }
        None
    }

    fn settle(&mut self, outcome: Outcome, ledger: &mut Ledger) {
        if std::mem::take(&mut self.state) != State::Settled {
            // MySQL commits a definition at once.
            ledger.settle(outcome, Transaction::Closed);
        }
    }

    /// MariaDB 11.4 proves its certificate with the password. A client that was shown another
    /// certificate hangs up without a word.
    pub fn was_left_after_certificate_proof(&self) -> bool {
        self.has_certificate_proof && !self.has_seen_command
    }
}

fn has_more_results(confirmation: &[u8]) -> bool {
    status(confirmation).is_none_or(|status| status & MORE_RESULTS != 0)
}

fn status(confirmation: &[u8]) -> Option<u16> {
    let mut fields = Reader(&confirmation[1..]);
    let _affected_rows = fields.length_encoded()?;
    let _last_id = fields.length_encoded()?;
    fields.u16_le()
}
