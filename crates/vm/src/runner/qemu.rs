//! QEMU's command line.

use std::os::fd::RawFd;
use std::path::Path;
use std::process::Command;

use crate::guest::{INIT, INIT_FLAG, LIBRARIES};
use crate::messages::{COMMANDS_PORT, STREAMS_PORT, Share};
use crate::plan::{Acceleration, Plan};

const MAX_CPUS: usize = 16;

struct Board {
    machine: &'static str,
    emulated_cpu: &'static str,
    console: &'static str,
}

/// Five levels of page tables, and pointer authentication, are slow to emulate.
#[cfg(target_arch = "x86_64")]
const BOARD: Board =
    Board { machine: "q35,sata=off,smbus=off", emulated_cpu: "max,la57=off", console: "ttyS0" };
#[cfg(target_arch = "aarch64")]
const BOARD: Board =
    Board { machine: "virt,gic-version=max", emulated_cpu: "max,pauth=off", console: "ttyAMA0" };

/// Boots a kernel on KVM with no devices, until it finds no root. Its output is the console.
pub fn trial(qemu: &Path, kernel: &Path) -> Command {
    let mut command = Command::new(qemu);
    command.args(["-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"]);
    command.args(["-machine", BOARD.machine, "-accel", "kvm", "-cpu", "host", "-m", "256M"]);
    command.args(["-serial", "stdio", "-kernel"]).arg(kernel);
    command.args(["-append", &format!("console={} quiet panic=-1", BOARD.console)]);
    command
}

/// Returns the command, and the descriptors that it must inherit. Its output is the console.
pub fn command(plan: &Plan, streams: RawFd) -> (Command, Vec<RawFd>) {
    let files = &plan.descriptors;
    let mut inherited = vec![files.kernel, files.initramfs, files.disk];
    let mut command = Command::new(&plan.qemu);
    command.args(["-nodefaults", "-no-user-config", "-no-reboot"]);
    let mut add = |option: &str, value: &str| {
        command.args([option, value]);
    };

    let (accelerator, cpu, tuning) = match plan.acceleration {
        Acceleration::Kvm => ("kvm", "host", ""),
        // An emulated processor does not speculate, and its timers come late on a busy host.
        Acceleration::Emulation => ("tcg", BOARD.emulated_cpu, "mitigations=off no_timer_check"),
    };
    let cpus = std::thread::available_parallelism().map_or(1, usize::from).min(MAX_CPUS);
    let memory = format!("{}M", plan.memory >> 20);
    add("-machine", &format!("{},memory-backend=memory", BOARD.machine));
    add("-accel", accelerator);
    add("-cpu", cpu);
    add("-smp", &cpus.to_string());
    add("-m", &memory);
    // virtiofsd reads and writes the guest's memory directly.
    add("-object", &format!("memory-backend-memfd,id=memory,size={memory},share=on"));

    add("-display", "none");
    add("-serial", "stdio");
    add("-kernel", &format!("/proc/self/fd/{}", files.kernel));
    add("-initrd", &format!("/proc/self/fd/{}", files.initramfs));
    let kernel = format!("console={} quiet panic=-1 {tuning}", BOARD.console);
    add("-append", &format!("{kernel} rdinit={INIT} LD_LIBRARY_PATH={LIBRARIES} -- {INIT_FLAG}"));

    add("-add-fd", &format!("fd={},set=0", files.disk));
    add("-blockdev", "file,node-name=disk,filename=/dev/fdset/0,locking=off,discard=unmap");
    add("-device", "virtio-blk-pci,drive=disk");
    if let Some(image) = files.image {
        add("-add-fd", &format!("fd={image},set=1"));
        add("-blockdev", "file,node-name=image,filename=/dev/fdset/1,locking=off,read-only=on");
        add("-device", "virtio-blk-pci,drive=image");
        inherited.push(image);
    }

    // Each connection of the guest becomes a `connect` call of QEMU's.
    add("-netdev", "user,id=network,ipv6=off");
    add("-device", "virtio-net-pci,netdev=network,romfile=");

    for (share, socket) in Share::ALL.into_iter().zip(&files.shares) {
        let tag = share.tag();
        add("-chardev", &format!("socket,id={tag},fd={}", socket.client));
        add("-device", &format!("vhost-user-fs-pci,chardev={tag},tag={tag},queue-size=1024"));
        inherited.push(socket.client);
    }
    add("-device", "virtio-serial-pci,max_ports=3");
    for (name, socket) in [(STREAMS_PORT, streams), (COMMANDS_PORT, files.reports)] {
        add("-chardev", &format!("socket,id={name},fd={socket}"));
        add("-device", &format!("virtserialport,chardev={name},name={name}"));
        inherited.push(socket);
    }
    (command, inherited)
}
