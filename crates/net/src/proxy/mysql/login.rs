//! Relays a login, with the real password in the place of a placeholder.

use std::io;
use std::sync::Arc;

use rsa::pkcs8::DecodePublicKey;
use rsa::sha2::Sha256;
use sha1::{Digest, Sha1};
use tokio::io::AsyncWriteExt;

use super::handshake::{HEADER, read_packet};
use super::packets::{EOF, ERROR, packet};
use crate::authorizer::refusal;
use crate::connection::Connection;
use crate::credentials::Credential;
use crate::destination::Destination;
use crate::proxy::passwords::{Password, Proof};
use crate::proxy::pipe::malformed;
use crate::stream::Stream;
use crate::wire::Reader;

const SALT_LENGTH: usize = 20;
/// `ER_ACCESS_DENIED_ERROR`, and its SQLSTATE.
const ACCESS_DENIED: &[u8] = b"\xff\x15\x04#28000";
/// The plugins in which the client answers a challenge with one packet.
const PLUGINS: [&[u8]; 3] =
    [b"mysql_native_password", b"caching_sha2_password", b"mysql_clear_password"];

// The messages of `caching_sha2_password`.
const MORE_DATA: u8 = 1;
const PROOF_SUFFICES: &[u8] = &[MORE_DATA, 3];
const PASSWORD_NEEDED: &[u8] = &[MORE_DATA, 4];
const KEY_REQUEST: &[u8] = &[2];

pub struct Relay<'a> {
    pub connection: &'a Arc<Connection>,
    pub client: &'a mut Stream,
    pub server: &'a mut Stream,
    pub is_tls: bool,
}

impl Relay<'_> {
    /// `response` is the client's first packet, and `sent` the proof in it. Returns the server's
    /// packets that the client has yet to get. `salt` follows the server's latest challenge.
    pub async fn run(
        mut self,
        mut response: Vec<u8>,
        mut sent: Vec<u8>,
        salt: &mut Vec<u8>,
    ) -> io::Result<Vec<u8>> {
        // A server may switch to another plugin, which starts the exchange again.
        loop {
            let proof = proof_of(&sent, salt);
            let password = match self.connection.password_of(&proof).await? {
                Password::Refused(why) => {
                    let text = format!("reins refused this login: {why}");
                    return self.fail(response[3].wrapping_add(1), text).await;
                }
                Password::Approved(password) => Some(password),
                Password::Other => None,
            };
            if let Some(password) = &password {
                response = with_proof(&response, &sent, &proof_like(&sent, &password.real, salt));
            }
            let answer = self.ask_server(&response).await?;
            let (sequence, payload) = (answer[3], &answer[HEADER..]);
            match (payload, password) {
                ([EOF, switch @ ..], password) => {
                    let mut fields = Reader(switch);
                    let plugin = fields.until_nul().unwrap_or_default();
                    if !PLUGINS.contains(&plugin) {
                        let Some(password) = password else { return Ok(answer) };
                        let why = format!("reins cannot log in with {}", plugin.escape_ascii());
                        let why = self.connection.explain_placeholder(&password, &why);
                        return self.fail(sequence, why).await;
                    }
                    *salt = fields.bytes(SALT_LENGTH).unwrap_or_default().to_vec();
                    write(self.client, &answer).await?;
                    response = read_packet(self.client).await?;
                    sent = response[HEADER..].to_vec();
                }
                (PASSWORD_NEEDED, Some(password)) => {
                    return self.send_password(&password, salt, sequence).await;
                }
                // The client would go on to send a placeholder, which cannot work.
                ([ERROR, ..] | PASSWORD_NEEDED, None) => {
                    return match self.connection.explain_failed_login(&proof).await? {
                        Some(why) => self.fail(sequence, why).await,
                        None => Ok(answer),
                    };
                }
                _ => return Ok(answer),
            }
        }
    }

    /// A server that has not cached the password wants all of it. The client need not know.
    async fn send_password(
        &mut self,
        password: &Credential,
        salt: &[u8],
        sequence: u8,
    ) -> io::Result<Vec<u8>> {
        let mut secret = format!("{}\0", password.real).into_bytes();
        let mut next = sequence.wrapping_add(1);
        if !self.is_tls && !matches!(self.connection.to, Destination::Unix(_)) {
            let key = self.ask_server(&packet(next, KEY_REQUEST)).await?;
            let [MORE_DATA, key @ ..] = &key[HEADER..] else {
                return Ok(packet(sequence, &key[HEADER..]));
            };
            secret = encrypt(key, &xor(&secret, salt)).ok_or_else(|| malformed("public key"))?;
            next = next.wrapping_add(2);
        }
        let outcome = self.ask_server(&packet(next, &secret)).await?;
        let outcome = &outcome[HEADER..];
        if outcome.first() == Some(&ERROR) {
            return Ok(packet(sequence, outcome));
        }
        Ok([packet(sequence, PROOF_SUFFICES), packet(sequence.wrapping_add(1), outcome)].concat())
    }

    async fn ask_server(&mut self, packet: &[u8]) -> io::Result<Vec<u8>> {
        write(self.server, packet).await?;
        read_packet(self.server).await
    }

    async fn fail(&mut self, sequence: u8, why: String) -> io::Result<Vec<u8>> {
        write(self.client, &packet(sequence, &[ACCESS_DENIED, why.as_bytes()].concat())).await?;
        Err(refusal(why))
    }
}

/// If a change of user has a placeholder for its password, returns the error for the client.
pub async fn refuse_change_of_user(
    connection: &Arc<Connection>,
    sent: &[u8],
    salt: &[u8],
) -> io::Result<Option<Vec<u8>>> {
    let why = "it becomes real only at a connection's first login, and not for a change of user";
    let explanation = connection.explain_if_placeholder(&proof_of(sent, salt), why).await?;
    Ok(explanation.map(|text| [ACCESS_DENIED, text.as_bytes()].concat()))
}

fn proof_of(sent: &[u8], salt: &[u8]) -> Proof {
    let (sent, salt) = (sent.to_vec(), salt.to_vec());
    Arc::new(move |password| proof_like(&sent, password, &salt) == sent)
}

async fn write(stream: &mut Stream, packet: &[u8]) -> io::Result<()> {
    stream.write_all(packet).await?;
    stream.flush().await
}

/// The proof of `password`, by the plugin that made `sent`.
fn proof_like(sent: &[u8], password: &str, salt: &[u8]) -> Vec<u8> {
    let is_cleartext =
        sent.strip_suffix(b"\0").is_some_and(|text| text.iter().all(u8::is_ascii_alphanumeric));
    if is_cleartext {
        return format!("{password}\0").into();
    }
    if sent.len() == Sha256::output_size() {
        let hash = Sha256::digest(password);
        return xor(&hash, &Sha256::digest([&Sha256::digest(hash)[..], salt].concat()));
    }
    let hash = Sha1::digest(password);
    xor(&hash, &Sha1::digest([salt, &Sha1::digest(hash)[..]].concat()))
}

/// Where the proof is not the whole packet, it is swapped only for one of the same length.
fn with_proof(response: &[u8], old: &[u8], new: &[u8]) -> Vec<u8> {
    if &response[HEADER..] == old {
        return packet(response[3], new);
    }
    let mut response = response.to_vec();
    // It must be the field after the user's name, which a server repeats in its errors.
    let after_user = response.get(HEADER + 32..).and_then(|rest| memchr::memchr(0, rest));
    let start = HEADER + 32 + after_user.unwrap_or_default() + 2;
    if let Some(field) = response.get_mut(start..start + new.len())
        && field == old
    {
        field.copy_from_slice(new);
    }
    response
}

/// `mask` is repeated as often as needed.
fn xor(bytes: &[u8], mask: &[u8]) -> Vec<u8> {
    bytes.iter().zip(mask.iter().cycle()).map(|(a, b)| a ^ b).collect()
}

fn encrypt(key: &[u8], secret: &[u8]) -> Option<Vec<u8>> {
    let key = str::from_utf8(key).ok()?.trim_end_matches('\0');
    rsa::PublicKey::from_public_key_pem(key).ok()?.oaep_encrypt::<Sha1>(secret).ok()
}
