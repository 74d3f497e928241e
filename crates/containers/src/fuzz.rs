//! Runs the decoders on any bytes, for property tests and for fuzzing.

#![allow(clippy::unwrap_used, reason = "a failure here is a test's")]

use std::io::Write;

use crate::buildkit::solve::Service;
use crate::decode::mounts::Mount;
use crate::decode::{Handler, Request, context, dockerfile};
use crate::http::RequestHead;

/// Decodes a request, and returns how many things it needs. What the engine would get must decode
/// to the same again, or the engine could read more into it than was judged.
pub fn request(bytes: &[u8]) -> Option<usize> {
    let first = decode(bytes)?;
    let json = if first.body.is_null() { String::new() } else { first.body.to_string() };
    let mut head = first.head_for_engine();
    head.headers.set("Content-Length", json.len());
    let mut encoded = Vec::new();
    head.write(&mut encoded).unwrap();
    encoded.write_all(json.as_bytes()).unwrap();

    let second = decode(&encoded).expect("the engine would get a malformed request");
    assert_eq!(second.to_json(), first.to_json());
    assert!(second.needs.iter().all(|need| first.needs.contains(need)));
    assert!(first.route.handler != Handler::Unknown || !first.needs.is_empty());
    mounts(&first);
    Some(first.needs.len())
}

fn decode(mut bytes: &[u8]) -> Option<Request> {
    Request::decode(RequestHead::read(&mut bytes).ok()?, &mut bytes).ok()
}

fn mounts(request: &Request) -> Option<()> {
    let first = Mount::all_in(&request.body["HostConfig"], &mut Vec::new()).ok()?;
    let mut host = serde_json::json!({});
    Mount::write_all(&first, &mut host).ok()?;
    let second =
        Mount::all_in(&host, &mut Vec::new()).expect("the engine would get a malformed mount");
    let meaning =
        |mount: &Mount| format!("{:?} {:?} {}", mount.source, mount.target, mount.is_writable);
    assert!(first.iter().map(meaning).eq(second.iter().map(meaning)));
    Some(())
}

/// Copies a build's context, and returns what the engine would get if it needs nothing.
pub fn build_context(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut copy = Vec::new();
    let refuse = |_| Err(crate::failure::Failure::Refused("nobody is there".into()));
    context::copy(bytes, &mut copy, "", &refuse).ok()?;
    for entry in tar::Archive::new(&copy[..]).entries().unwrap().map_while(Result::ok) {
        if entry.path_bytes().as_ref() == b"Dockerfile" {
            let content = crate::http::read_whole(entry, 1).unwrap_or_default();
            assert_eq!(dockerfile::need(&content), None);
        }
    }
    Some(copy)
}

/// Judges a request to BuildKit. Taking its network away must add no need.
pub fn solve(bytes: &[u8]) {
    for service in [Service::Control, Service::Gateway] {
        let Ok(needs) = service.needs(bytes) else { continue };
        let offline = service.without_network(bytes);
        assert_eq!(service.needs(&offline).unwrap(), needs);
        assert!(!service.asks_for_host_network(&offline).unwrap_or(false));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::Index;
    use proptest::test_runner::RngSeed;

    const CREATE: &str = r#"{"Image":"a","hostconfig":{"Binds":["/a:/b:ro,z","v:/c"],"privileged":false,
        "Mounts":[{"Type":"volume","Target":"/d/../e","VolumeOptions":{"DriverConfig":{"Options":{"o":"bind"}}}}]}}"#;
    const SOLVE: &[u8] =
        b"\x0a\x01r\x32\x0ddockerfile.v0\x3a\x0b\x0a\x06target\x12\x01a\x6a\x06\x0a\x04moby";

    fn post(target: &str, body: &[u8]) -> Vec<u8> {
        let head = format!("POST {target} HTTP/1.1\r\nContent-Length: {}\r\n\r\n", body.len());
        [head.as_bytes(), body].concat()
    }

    fn context() -> Vec<u8> {
        let mut builder = tar::Builder::new(Vec::new());
        let content = b"FROM a\nADD h ttp://example.test /\n";
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        builder.append_data(&mut header, "Dockerfile", &content[..]).unwrap();
        builder.into_inner().unwrap()
    }

    /// `sample` with a few bytes replaced, removed or repeated.
    fn mutations_of(sample: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
        prop::collection::vec(any::<(Index, Index, u8)>(), 0..4).prop_map(move |edits| {
            let mut bytes = sample.clone();
            for (place, from, byte) in edits {
                let at = place.index(bytes.len());
                match byte % 4 {
                    0 => bytes[at] = byte,
                    1 => bytes[at] ^= 0x20,
                    2 => drop(bytes.remove(at)),
                    _ => bytes.insert(at, *from.get(&sample)),
                }
            }
            bytes
        })
    }

    #[test]
    fn a_field_counts_however_it_is_spelled() {
        let needs = |body: &str| super::request(&post("/v1.41/containers/create", body.as_bytes()));
        assert_eq!(needs(CREATE), Some(0));
        for body in [
            r#"{"hostconfig":{"PRIVILEGED":true}}"#,
            r#"{"HostConfig":{"Privileged":false,"privileged":true}}"#,
            r#"{"HostConfig":{"Priv\u0069leged":true}}"#,
            r#"{"Privileged":true}"#,
            r#"{"HostConfig":{"MaskedPaths":[]}}"#,
            r#"{"HostConfig":{"Tomorrow":1}}"#,
        ] {
            assert_eq!(needs(body), Some(1), "{body}");
        }
        assert_eq!(needs(r#"{"HoſtConfig":{"Privileged":true}}"#), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: std::env::var("REINS_CASES").map_or(2000, |cases| cases.parse().unwrap()),
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn damaged_bodies(body in mutations_of(CREATE.into())) {
            super::request(&post("/containers/create?name=a", &body));
        }

        #[test]
        fn damaged_heads(bytes in mutations_of(
            b"POST /v1.41/containers/a%62/exec?x=0&y=%31 HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n".into()
        )) {
            super::request(&bytes);
        }

        #[test]
        fn damaged_contexts(bytes in mutations_of(context()[..560].into())) {
            super::build_context(&[&bytes[..], &[0; 1536]].concat());
        }

        #[test]
        fn damaged_builds(bytes in mutations_of(SOLVE.into())) {
            super::solve(&bytes);
        }
    }
}
