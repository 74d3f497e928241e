//! Feeds each database's relay a whole session, from both sides.

use proptest::prelude::*;

use crate::fuzz::{Exchange, exchange};
use crate::testing::{config, mutations_of};

fn postgres_message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind], &(body.len() as u32 + 4).to_be_bytes()[..], body].concat()
}

fn mysql_packet(sequence: u8, payload: &[u8]) -> Vec<u8> {
    [&[payload.len() as u8, 0, 0, sequence], payload].concat()
}

/// What the client and the server send. The client's last request must be refused.
fn sessions() -> Vec<(Vec<u8>, Vec<u8>)> {
    let postgres = [
        b"\0\0\0\x10\0\x03\0\0user\0a\0\0".to_vec(),
        postgres_message(b'P', b"s\0create table t ()\0\0\0"),
        postgres_message(b'B', b"\0s\0\0\0\0\0\0\0"),
        postgres_message(b'E', b"\0\0\0\0\0"),
        postgres_message(b'S', b""),
        postgres_message(b'Q', b"drop table precious\0"),
    ];
    let postgres_replies = [postgres_message(b'Z', b"I"), postgres_message(b'E', b"Mno\0\0")];
    let login = [&b"\x08\x82\0\0"[..], &[0; 28], b"me\0\0app\0"].concat();
    let mysql = [
        mysql_packet(1, &login),
        mysql_packet(0, b"\x16create table t (a int)"),
        mysql_packet(0, b"\x17\xff\xff\xff\xff\0"),
        mysql_packet(0, b"\x11you\0\0app\0"),
        mysql_packet(0, b"\x03drop table precious"),
    ];
    let greeting = [&b"\x0a8.4\0"[..], &[0; 13], b"\xdf\xf7\0\0\0\0\0", &[0; 20]].concat();
    let mysql_replies = [mysql_packet(0, &greeting), mysql_packet(1, b"\0\x01\0\0\0\0\0")];
    let redis = b"*2\r\n$3\r\nGET\r\n$1\r\nk\r\nECHO \"a\\x41\"\r\n*2\r\n$8\r\nFLUSHALL\r\n$8\r\nprecious\r\n";
    let redis_replies = b"|1\r\n+a\r\n:1\r\n%1\r\n$1\r\nk\r\n*-1\r\n>1\r\n_\r\n-ERR no\r\n";
    vec![
        (postgres.concat(), postgres_replies.concat()),
        (mysql.concat(), mysql_replies.concat()),
        (redis.to_vec(), redis_replies.to_vec()),
    ]
}

fn contains(bytes: &[u8], text: &str) -> bool {
    memchr::memmem::find(bytes, text.as_bytes()).is_some()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, ..config() })]

    #[test]
    fn a_refusal_holds_however_the_bytes_are_split(
        (requests, replies) in prop::sample::select(sessions()),
        chunk in 1_usize..64,
    ) {
        let Exchange { at_server, at_client } = exchange(&requests, &replies, chunk);
        prop_assert!(contains(&at_server, "reins-refusal-1"));
        prop_assert!(!contains(&at_server, "precious"));
        prop_assert_eq!(at_client, replies);
    }

    #[test]
    fn any_bytes_end_without_a_panic_and_without_growing(
        (requests, replies) in prop::sample::select(sessions())
            .prop_flat_map(|(requests, replies)| (mutations_of(&requests), mutations_of(&replies))),
    ) {
        let Exchange { at_server, at_client } = exchange(&requests, &replies, 4096);
        prop_assert!(at_server.len() <= 4 * requests.len() + 64);
        prop_assert!(at_client.len() <= replies.len() + 256);
    }
}
