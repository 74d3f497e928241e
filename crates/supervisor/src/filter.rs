//! Compiles the table of system calls into a seccomp-BPF program.

use reins_sys::seccomp::Instruction;

use crate::table::{Disposition, Table, Test};

const LOAD: u16 = 0x20;
const AND: u16 = 0x54;
const JUMP: u16 = 0x05;
const IF_EQUAL: u16 = 0x15;
const IF_AT_LEAST: u16 = 0x35;
const RETURN: u16 = 0x06;

/// Offsets in `seccomp_data`.
const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;

#[cfg(target_arch = "x86_64")]
const NATIVE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const NATIVE: u32 = 0xc000_00b7;

type Code = Vec<Instruction>;

/// An instruction that is not a conditional jump.
fn plain(code: u16, operand: u32) -> Instruction {
    Instruction { code, if_true: 0, if_false: 0, operand }
}

/// Both branches end in a return, so neither needs to jump over the other.
fn branch(test: u16, operand: u32, then: Code, otherwise: Code) -> Code {
    let head = match u8::try_from(then.len()) {
        Ok(skip) => vec![Instruction { code: test, if_true: 0, if_false: skip, operand }],
        Err(_) => vec![
            Instruction { code: test, if_true: 1, if_false: 0, operand },
            plain(JUMP, then.len() as u32),
        ],
    };
    [head, then, otherwise].concat()
}

fn compile_disposition(disposition: &Disposition, trap: u32) -> Code {
    let (test, then, otherwise) = match disposition {
        Disposition::Pass => return vec![plain(RETURN, libc::SECCOMP_RET_ALLOW)],
        Disposition::Fail(errno) => {
            return vec![plain(RETURN, libc::SECCOMP_RET_ERRNO | *errno as u32)];
        }
        Disposition::Trap(_) => return vec![plain(RETURN, trap)],
        Disposition::If(test, then, otherwise) => {
            (test, compile_disposition(then, trap), compile_disposition(otherwise, trap))
        }
    };
    let half = |index: usize, high: u32| plain(LOAD, ARGUMENTS + 8 * index as u32 + 4 * high);
    match *test {
        Test::Masked { index, mask, value } => {
            [vec![half(index, 0), plain(AND, mask)], branch(IF_EQUAL, value, then, otherwise)]
                .concat()
        }
        Test::IsNull(index) => {
            let high =
                [vec![half(index, 1)], branch(IF_EQUAL, 0, then, otherwise.clone())].concat();
            [vec![half(index, 0)], branch(IF_EQUAL, 0, high, otherwise)].concat()
        }
    }
}

/// A binary search over ranges of call numbers, each given by its first number.
fn search(ranges: &[(u32, Code)]) -> Code {
    match ranges {
        [(_, only)] => only.clone(),
        _ => {
            let (low, high) = ranges.split_at(ranges.len() / 2);
            branch(IF_AT_LEAST, high[0].0, search(high), search(low))
        }
    }
}

/// `trap` is the action for trapped calls. Numbers beyond the table, x32's among them, and other
/// architectures' calls get `ENOSYS`.
pub fn compile(table: &Table, trap: u32) -> Code {
    let unknown = compile_disposition(&Disposition::Fail(libc::ENOSYS), trap);
    let codes = table
        .dispositions()
        .map(|disposition| compile_disposition(disposition, trap))
        .chain([unknown.clone()]);
    let mut ranges: Vec<_> = (0..).zip(codes).collect();
    ranges.dedup_by(|next, run| next.1 == run.1);
    let native = [vec![plain(LOAD, NUMBER)], search(&ranges)].concat();
    [vec![plain(LOAD, ARCHITECTURE)], branch(IF_EQUAL, NATIVE, native, unknown)].concat()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::Traps;

    fn interpret(program: &[Instruction], architecture: u32, number: u32, args: [u64; 6]) -> u32 {
        let halves = args.iter().flat_map(|arg| [*arg as u32, (arg >> 32) as u32]);
        let data: Vec<u32> = [number, architecture, 0, 0].into_iter().chain(halves).collect();
        let mut at = 0;
        let mut value = 0;
        loop {
            let Instruction { code, if_true, if_false, operand } = program[at];
            let skip = |holds| usize::from(if holds { if_true } else { if_false });
            at += 1;
            match code {
                LOAD => value = data[operand as usize / 4],
                AND => value &= operand,
                JUMP => at += operand as usize,
                IF_EQUAL => at += skip(value == operand),
                IF_AT_LEAST => at += skip(value >= operand),
                _ => return operand,
            }
        }
    }

    #[test]
    fn the_program_agrees_with_the_table() {
        let samples = [
            0,
            1,
            2,
            4,
            17,
            0o100,
            0x5412,
            0x4008_6602,
            0x1_0000,
            0x41_0002,
            0x2000_0000,
            1 << 32,
            u64::MAX,
        ];
        for (on, landlock_abi) in [(true, 0), (false, 11)] {
            let table = Table::new(Traps {
                reads: on,
                writes: on,
                privileged: on,
                landlock_abi,
                isolated: on,
                private_ports: on,
                channel: on.then_some(17),
            });
            let program = compile(&table, 7);
            for (number, a, b) in (0..600)
                .chain([0x4000_0001])
                .flat_map(|n| samples.map(|a| samples.map(|b| (n, a, b))))
                .flatten()
            {
                let args = [a, b, a, b, a, b];
                let expected = compile_disposition(table.decide(number, &args), 7)[0].operand;
                assert_eq!(
                    interpret(&program, NATIVE, number, args),
                    expected,
                    "call {number} with {args:x?}"
                );
            }
            assert_eq!(
                interpret(&program, 0x4000_0003, 20, [0; 6]),
                libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32
            );
        }
    }
}
