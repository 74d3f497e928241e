//! The calls that make sockets or give them an address.

use libc::{
    AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, EAFNOSUPPORT, EOPNOTSUPP, EPERM, EPROTONOSUPPORT,
};
use linux_raw_sys::general::*;

use super::Gate::{self, Fail, Pass, Trap};
use super::{Test, first, is, lacks};
use crate::sockets::{self, diversion, send};

pub fn gates() -> Vec<(u32, Gate)> {
    let kind = |kind: i32| Test::Masked { index: 1, mask: 0xf, value: kind as u32 };
    let protocols = |known: &[i32]| {
        first(known.iter().map(|&protocol| (is(2, protocol), Pass)), Fail(EPROTONOSUPPORT))
    };
    let internet = first(
        [
            (kind(libc::SOCK_STREAM), protocols(&[0, libc::IPPROTO_TCP])),
            (kind(libc::SOCK_DGRAM), protocols(&[0, libc::IPPROTO_UDP])),
        ],
        Fail(EPERM),
    );
    let netlink =
        protocols(&[libc::NETLINK_ROUTE, libc::NETLINK_SOCK_DIAG, libc::NETLINK_KOBJECT_UEVENT]);
    let families = [
        (is(0, AF_UNIX), Pass),
        (is(0, AF_INET), internet.clone()),
        (is(0, AF_INET6), internet),
        (is(0, AF_NETLINK), netlink),
    ];
    // TCP Fast Open would connect without `connect`.
    let sending =
        |flags: usize, gate| first([(lacks(flags, libc::MSG_FASTOPEN), gate)], Fail(EOPNOTSUPP));
    // A source route sends packets somewhere other than the address that was judged.
    let option = |level: i32, name: i32| (is(1, level), first([(is(2, name), Fail(EPERM))], Pass));
    let options =
        [option(libc::IPPROTO_IP, libc::IP_OPTIONS), option(libc::IPPROTO_IPV6, libc::IPV6_RTHDR)];
    vec![
        (__NR_socket, first(families, Fail(EAFNOSUPPORT))),
        (__NR_socketpair, first([(is(0, AF_UNIX), Pass)], Fail(EOPNOTSUPP))),
        (__NR_setsockopt, first(options, Pass)),
        (__NR_connect, Trap(sockets::connect)),
        (__NR_bind, Trap(sockets::bind)),
        (__NR_listen, Trap(sockets::listen)),
        (__NR_sendto, sending(3, first([(Test::IsNull(4), Pass)], Trap(send::sendto)))),
        (__NR_recvfrom, first([(Test::IsNull(4), Pass)], Trap(diversion::recvfrom))),
        (__NR_recvmsg, Trap(diversion::recvmsg)),
        (__NR_sendmsg, sending(2, Trap(send::sendmsg))),
        (__NR_sendmmsg, sending(3, Trap(send::sendmmsg))),
    ]
}
