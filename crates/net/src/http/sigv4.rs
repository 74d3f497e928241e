//! Signs an AWS request again, with the real key in place of the run's placeholder.

use hyper::header::AUTHORIZATION;
use hyper::http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use reins_sys::Sha256;
use ring::hmac;

use crate::credentials::AwsKey;

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const PAYLOAD_HEADER: &str = "x-amz-content-sha256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// Every other service has the path encoded a second time.
const S3_SERVICES: [&str; 4] = ["s3", "s3express", "s3-outposts", "s3-object-lambda"];
const MALFORMED: &str = "its AWS signature is malformed";

/// Whether signing a request again would take its whole body.
pub fn needs_body(head: &Parts) -> bool {
    signature_header(head).is_some() && !head.headers.contains_key(PAYLOAD_HEADER)
}

/// Leaves alone a request that is not signed this way, or is signed with another key, such as that
/// of an assumed role. `body` is `None` if it is too long to hold.
pub fn sign_again(head: &mut Parts, body: Option<&[u8]>, key: &AwsKey) -> Result<(), &'static str> {
    let Some(old) = signature_header(head) else { return Ok(()) };
    let field =
        |name| old.split([' ', ',']).find_map(|part| part.strip_prefix(name)).ok_or(MALFORMED);
    let credential = field("Credential=")?;
    let signed_headers = field("SignedHeaders=")?;
    let (id, scope) = credential.split_once('/').ok_or(MALFORMED)?;
    if key.id.as_ref().is_some_and(|own| own != id) {
        return Ok(());
    }

    let payload = match (header(head, PAYLOAD_HEADER), body) {
        (Some(hash), _) if hash.starts_with("STREAMING-AWS4") => {
            return Err("a chunk-signed AWS request cannot be signed again");
        }
        (Some(hash), _) => hash,
        (None, Some(body)) => hex::encode(Sha256::of(body)),
        (None, None) => {
            return Err("an AWS request of unknown length, or over 64 MiB, cannot be signed again");
        }
    };
    let service = scope.split('/').nth(2).ok_or(MALFORMED)?;
    let canonical = canonical_request(head, service, signed_headers, &payload);
    let date = header(head, "x-amz-date").unwrap_or_default();
    let to_sign =
        format!("{ALGORITHM}\n{date}\n{scope}\n{}", hex::encode(Sha256::of(canonical.as_bytes())));
    let mut signing_key = format!("AWS4{}", key.secret).into_bytes();
    for part in scope.split('/') {
        signing_key = hmac(&signing_key, part);
    }
    let signature = hex::encode(hmac(&signing_key, &to_sign));
    let new = format!(
        "{ALGORITHM} Credential={credential}, SignedHeaders={signed_headers}, Signature={signature}"
    );
    head.headers.insert(AUTHORIZATION, new.try_into().map_err(|_| MALFORMED)?);
    Ok(())
}

fn signature_header(head: &Parts) -> Option<String> {
    header(head, "authorization").filter(|value| value.starts_with(ALGORITHM))
}

fn canonical_request(head: &Parts, service: &str, signed_headers: &str, payload: &str) -> String {
    let path = if S3_SERVICES.contains(&service) {
        head.uri.path().to_owned()
    } else {
        percent_encode(head.uri.path().as_bytes(), RESERVED).to_string().replace("%2F", "/")
    };
    let query = canonical_query(head.uri.query().unwrap_or_default());
    let line = |name| format!("{name}:{}\n", header(head, name).unwrap_or_default());
    let headers: String = signed_headers.split(';').map(line).collect();
    format!("{}\n{path}\n{query}\n{headers}\n{signed_headers}\n{payload}", head.method)
}

fn canonical_query(query: &str) -> String {
    let encode =
        |text| percent_encode(&percent_decode_str(text).collect::<Vec<_>>(), RESERVED).to_string();
    let mut pairs = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
        pairs.push([encode(name), encode(value)]);
    }
    pairs.sort();
    pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&")
}

/// A header's values, joined, with each run of blanks made one.
fn header(head: &Parts, name: &str) -> Option<String> {
    let mut values = Vec::new();
    for value in head.headers.get_all(name) {
        let text = String::from_utf8_lossy(value.as_bytes());
        values.push(text.split_whitespace().collect::<Vec<_>>().join(" "));
    }
    match name {
        _ if !values.is_empty() => Some(values.join(",")),
        // HTTP/2 has the host in the URL alone.
        "host" => head.uri.authority().map(ToString::to_string),
        _ => None,
    }
}

fn hmac(key: &[u8], text: &str) -> Vec<u8> {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text.as_bytes()).as_ref().to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The key, date and scope of AWS's test suite for Signature Version 4.
    fn signature(id: &str, method: &str, target: &str) -> String {
        let old = format!(
            "{ALGORITHM} Credential={id}/20150830/us-east-1/service/aws4_request, SignedHeaders=host;x-amz-date, Signature=old"
        );
        let request = hyper::Request::builder()
            .method(method)
            .uri(format!("https://example.amazonaws.com{target}"))
            .header("x-amz-date", "20150830T123600Z")
            .header(AUTHORIZATION, old);
        let (mut head, ()) = request.body(()).unwrap().into_parts();
        let key = AwsKey {
            id: Some("AKIDEXAMPLE".into()),
            secret: "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY".into(),
        };
        sign_again(&mut head, Some(b""), &key).unwrap();
        header(&head, "authorization").unwrap().rsplit('=').next().unwrap().to_owned()
    }

    #[test]
    fn awss_own_test_vectors() {
        for (method, target, expected) in [
            ("GET", "/", "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31"),
            ("POST", "/", "5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b"),
            (
                "GET",
                "/?Param2=value2&Param1=value1",
                "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500",
            ),
        ] {
            assert_eq!(signature("AKIDEXAMPLE", method, target), expected, "{method} {target}");
        }
    }

    #[test]
    fn another_keys_signature_is_left_alone() {
        assert_eq!(signature("ASIAOFAROLE", "GET", "/"), "old");
    }
}
