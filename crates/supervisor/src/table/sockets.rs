//! The calls that make sockets or give them an address.

use libc::{
    AF_INET, AF_INET6, AF_NETLINK, AF_UNIX, EAFNOSUPPORT, EOPNOTSUPP, EPERM, EPROTONOSUPPORT,
};
use linux_raw_sys::general::*;

use super::disposition::Disposition::{self, Fail, Pass, Trap};
use super::disposition::{Test, first, is, lacks, only_if};
use crate::calls::unsupported;
use crate::sockets::{bind, connect, private_ports, redirect, send};
use crate::state::Traps;

pub fn dispositions(traps: Traps) -> Vec<(u32, Disposition)> {
    let kind = |kind: i32| Test::Masked { index: 1, mask: 0xf, value: kind as u32 };
    let protocols = |known: &[i32]| {
        first(known.iter().map(|&protocol| (is(2, protocol), Pass)), Fail(EPROTONOSUPPORT))
    };
    let internet = first(
        [
            (is(2, libc::IPPROTO_ICMP), Trap(unsupported::icmp_socket)),
            (is(2, libc::IPPROTO_ICMPV6), Trap(unsupported::icmp_socket)),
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
    let sending = |flags: usize, disposition| {
        first([(lacks(flags, libc::MSG_FASTOPEN), disposition)], Fail(EOPNOTSUPP))
    };
    // A source route sends packets somewhere other than the address that was judged.
    let option = |level: i32, name: i32| (is(1, level), first([(is(2, name), Fail(EPERM))], Pass));
    let options =
        [option(libc::IPPROTO_IP, libc::IP_OPTIONS), option(libc::IPPROTO_IPV6, libc::IPV6_RTHDR)];
    vec![
        (__NR_socket, first(families, Fail(EAFNOSUPPORT))),
        (__NR_socketpair, first([(is(0, AF_UNIX), Pass)], Fail(EOPNOTSUPP))),
        (__NR_setsockopt, first(options, Pass)),
        (__NR_connect, Trap(connect::connect)),
        (__NR_bind, Trap(bind::bind)),
        (__NR_listen, Trap(bind::listen)),
        (__NR_getsockname, only_if(traps.private_ports, Trap(private_ports::getsockname))),
        (__NR_getpeername, only_if(traps.private_ports, Trap(private_ports::getpeername))),
        (__NR_sendto, sending(3, first([(Test::IsNull(4), Pass)], Trap(send::sendto)))),
        (__NR_recvfrom, first([(Test::IsNull(4), Pass)], Trap(redirect::recvfrom))),
        (__NR_recvmsg, Trap(redirect::recvmsg)),
        (__NR_sendmsg, sending(2, Trap(send::sendmsg))),
        (__NR_sendmmsg, sending(3, Trap(send::sendmmsg))),
    ]
}
