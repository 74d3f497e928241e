//! Signs an AWS request again, with the real key in place of the run's placeholder.

use hmac::{Hmac, KeyInit, Mac};
use hyper::header::AUTHORIZATION;
use hyper::http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use sha2::{Digest, Sha256};

const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

fn hmac(key: &[u8], text: &str) -> Vec<u8> {
    Hmac::<Sha256>::new_from_slice(key)
        .map(|mac| mac.chain_update(text).finalize().into_bytes().to_vec())
        .unwrap_or_default()
}

/// Leaves alone a request that is not signed this way. `body` is `None` if it is too long to hold.
pub fn sign_again(head: &mut Parts, body: Option<&[u8]>, secret: &str) -> Result<(), &'static str> {
    let header = |name: &str| {
        let values = head.headers.get_all(name).iter().map(|value| {
            String::from_utf8_lossy(value.as_bytes())
                .split_whitespace()
                .collect::<Vec<_>>()
                .join(" ")
        });
        let authority = head.uri.authority().filter(|_| name == "host").map(ToString::to_string);
        Some(values.collect::<Vec<_>>().join(",")).filter(|joined| !joined.is_empty()).or(authority)
    };
    let Some(old) = header("authorization").filter(|value| value.starts_with(ALGORITHM)) else {
        return Ok(());
    };
    let field = |name| {
        old.split([' ', ','])
            .find_map(|part: &str| part.strip_prefix(name))
            .ok_or("its AWS signature is malformed")
    };
    let (credential, signed) = (field("Credential=")?, field("SignedHeaders=")?);
    let scope = credential.split_once('/').map_or("", |(_, scope)| scope);

    let payload =
        header("x-amz-content-sha256").or(body.map(|body| hex::encode(Sha256::digest(body))));
    let payload = payload
        .filter(|hash| !hash.starts_with("STREAMING-AWS4"))
        .ok_or("a long or chunk-signed AWS request cannot be signed again")?;
    // Every service but S3 has the path encoded a second time.
    let path = match scope.split('/').nth(2) {
        Some("s3") => head.uri.path().to_owned(),
        _ => percent_encode(head.uri.path().as_bytes(), RESERVED).to_string().replace("%2F", "/"),
    };
    let encode =
        |text| percent_encode(&percent_decode_str(text).collect::<Vec<_>>(), RESERVED).to_string();
    let pairs = head
        .uri
        .query()
        .unwrap_or_default()
        .split('&')
        .filter(|pair| !pair.is_empty())
        .map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    let mut pairs: Vec<_> = pairs.map(|(name, value)| [encode(name), encode(value)]).collect();
    pairs.sort();
    let query = pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&");
    let headers: String = signed
        .split(';')
        .map(|name| format!("{name}:{}\n", header(name).unwrap_or_default()))
        .collect();

    let canonical = hex::encode(Sha256::digest(format!(
        "{}\n{path}\n{query}\n{headers}\n{signed}\n{payload}",
        head.method
    )));
    let key =
        scope.split('/').fold(format!("AWS4{secret}").into_bytes(), |key, part| hmac(&key, part));
    let signature = hmac(
        &key,
        &format!("{ALGORITHM}\n{}\n{scope}\n{canonical}", header("x-amz-date").unwrap_or_default()),
    );
    let new = format!(
        "{ALGORITHM} Credential={credential}, SignedHeaders={signed}, Signature={}",
        hex::encode(signature)
    );
    head.headers
        .insert(AUTHORIZATION, new.try_into().map_err(|_| "its AWS signature is malformed")?);
    Ok(())
}
