//! Small seccomp filters that single out a few calls, and pass all others.

use reins_sys::seccomp::Instruction;

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;

/// Offsets in `struct seccomp_data`.
const NUMBER_FIELD: u32 = 0;
const ARCHITECTURE_FIELD: u32 = 4;
const SECOND_ARGUMENT_FIELD: u32 = 24;

/// Each case is a call's number and the filter's result for it.
pub fn compile(cases: impl IntoIterator<Item = (libc::c_long, u32)>) -> Vec<Instruction> {
    let mut program = vec![
        load(ARCHITECTURE_FIELD),
        Instruction { if_true: 1, if_false: 0, ..if_equal(ARCHITECTURE) },
        give(libc::SECCOMP_RET_ALLOW),
        load(NUMBER_FIELD),
    ];
    for (number, result) in cases {
        program.extend([if_equal(number as u32), give(result)]);
    }
    program.push(give(libc::SECCOMP_RET_ALLOW));
    program
}

/// Makes each later `seccomp` call with no flags seem to succeed, so that it installs no filter.
pub fn feign_later_filters() -> Vec<Instruction> {
    vec![
        load(NUMBER_FIELD),
        Instruction { if_false: 3, ..if_equal(libc::SYS_seccomp as u32) },
        load(SECOND_ARGUMENT_FIELD),
        if_equal(0),
        give(libc::SECCOMP_RET_ERRNO),
        give(libc::SECCOMP_RET_ALLOW),
    ]
}

fn load(field: u32) -> Instruction {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, field)
}

/// Skips the next instruction unless the loaded word has this value.
fn if_equal(value: u32) -> Instruction {
    Instruction { if_false: 1, ..instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, value) }
}

fn give(result: u32) -> Instruction {
    instruction(libc::BPF_RET | libc::BPF_K, result)
}

fn instruction(code: u32, operand: u32) -> Instruction {
    Instruction { code: code as u16, if_true: 0, if_false: 0, operand }
}
