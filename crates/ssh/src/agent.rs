//! The agent protocol, as far as listing keys and signing.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use crate::crypto::{self, fingerprint};
use crate::keyring::Keyring;
use crate::upstream::{IDENTITIES_ANSWER, Identity, REQUEST_IDENTITIES, exchange, identities_of};
use crate::wire::{self, Reader};

const FAILURE: u8 = 5;
const SUCCESS: u8 = 6;
const SIGN_REQUEST: u8 = 13;
const SIGN_RESPONSE: u8 = 14;
const EXTENSION: u8 = 27;
const USERAUTH_REQUEST: u8 = 50;
/// OpenSSH's own limit on a chain of forwarded agents.
const MAX_SESSIONS: usize = 16;

/// What a signature would do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// Log in to a server.
    Login {
        /// The account.
        user: String,
        /// The fingerprint of the only server that would take the signature, if that is proven.
        host_key: Option<String>,
    },
    /// Sign a file or a commit, as `ssh-keygen -Y sign` does. No server takes that as a login.
    Signature {
        /// What it is for, such as `git`.
        namespace: String,
    },
    /// The data has no known form.
    Unknown,
}

/// One signature that a client wants.
#[derive(Clone, Debug)]
pub struct SignRequest {
    /// The key's fingerprint.
    pub key: String,
    /// The key's file, or the comment that the user's agent has for it.
    pub key_name: String,
    /// What the signature would do.
    pub purpose: Purpose,
    /// Whether it is of the kind `ssh-rsa`, which only the user's own agent can make.
    pub needs_sha1: bool,
}

struct Connection<'a> {
    keyring: &'a Keyring,
    upstream: Option<UnixStream>,
    /// The id of each session that has been proven, and its server's key.
    sessions: Vec<(Vec<u8>, Vec<u8>)>,
}

/// Serves one client until it hangs up. `approve` may wait for a person.
pub fn serve(
    mut client: impl Read + Write,
    keyring: &Keyring,
    approve: &dyn Fn(&SignRequest) -> bool,
) -> io::Result<()> {
    let mut connection = Connection { keyring, upstream: keyring.connect(), sessions: Vec::new() };
    loop {
        let message = match wire::read_message(&mut client) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            message => message?,
        };
        let reply = match message.first() {
            Some(&REQUEST_IDENTITIES) => Some(connection.list()),
            Some(&SIGN_REQUEST) => connection.sign(&message, approve),
            Some(&EXTENSION) => connection.bind(&message),
            _ => None,
        };
        wire::write_message(&mut client, &reply.unwrap_or_else(|| vec![FAILURE]))?;
    }
}

impl Connection<'_> {
    fn upstream_identities(&mut self) -> Vec<Identity> {
        self.upstream.as_mut().map(identities_of).unwrap_or_default()
    }

    fn list(&mut self) -> Vec<u8> {
        let mut identities = self.upstream_identities();
        for file in self.keyring.files() {
            if file.key.is_some() && identities.iter().all(|known| known.public != file.public) {
                identities.push(Identity {
                    public: file.public.clone(),
                    name: file.path.display().to_string(),
                });
            }
        }
        let mut reply = vec![IDENTITIES_ANSWER];
        reply.extend((identities.len() as u32).to_be_bytes());
        for identity in identities {
            reply.extend(wire::string(&identity.public));
            reply.extend(wire::string(identity.name.as_bytes()));
        }
        reply
    }

    fn bind(&mut self, message: &[u8]) -> Option<Vec<u8>> {
        let mut fields = Reader(&message[1..]);
        if fields.string()? != b"session-bind@openssh.com" || self.sessions.len() >= MAX_SESSIONS {
            return None;
        }
        let host_key = fields.string()?;
        let session = fields.string()?;
        // The user's agent may hold keys that are limited to some hosts.
        if let Some(upstream) = &mut self.upstream {
            exchange(upstream, message);
        }
        if !crypto::is_signed(host_key, session, fields.string()?) {
            return None;
        }
        self.sessions.push((session.to_vec(), host_key.to_vec()));
        Some(vec![SUCCESS])
    }

    fn sign(&mut self, message: &[u8], approve: &dyn Fn(&SignRequest) -> bool) -> Option<Vec<u8>> {
        let mut fields = Reader(&message[1..]);
        let public = fields.string()?;
        let data = fields.string()?;
        let flags = fields.number()?;
        let file = self.keyring.files().into_iter().find(|file| file.public == public);
        let upstream = self.upstream_identities().into_iter().find(|known| known.public == public);
        let key_name = match (&file, &upstream) {
            (Some(file), _) => file.path.display().to_string(),
            (None, upstream) => upstream.as_ref()?.name.clone(),
        };
        let purpose = self.purpose(data).unwrap_or(Purpose::Unknown);
        let key = file.as_ref().and_then(|file| file.key.as_ref());
        let needs_sha1 = upstream.is_none() && key.is_some_and(|key| key.would_use_sha1(flags));
        if !approve(&SignRequest { key: fingerprint(public), key_name, purpose, needs_sha1 }) {
            return None;
        }
        if upstream.is_some() {
            return exchange(self.upstream.as_mut()?, message);
        }
        let signature = file?.key.as_ref()?.sign(data, flags)?;
        Some([vec![SIGN_RESPONSE], wire::string(&signature)].concat())
    }

    fn purpose(&self, data: &[u8]) -> Option<Purpose> {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if let Some(rest) = data.strip_prefix(b"SSHSIG") {
            return Some(Purpose::Signature { namespace: text(Reader(rest).string()?) });
        }
        let mut fields = Reader(data);
        let session = fields.string()?;
        if fields.byte()? != USERAUTH_REQUEST {
            return None;
        }
        let user = text(fields.string()?);
        let _service = fields.string()?;
        let host_key = match fields.string()? {
            // The server checks that this names its own key.
            b"publickey-hostbound-v00@openssh.com" => {
                let _has_signature = fields.byte()?;
                let _algorithm = fields.string()?;
                let _key = fields.string()?;
                Some(fingerprint(fields.string()?))
            }
            // A session that two servers claim belongs to neither.
            b"publickey" => {
                match self.sessions.iter().filter(|(id, _)| id == session).collect::<Vec<_>>()[..] {
                    [(_, host_key)] => Some(fingerprint(host_key)),
                    _ => None,
                }
            }
            _ => return None,
        };
        Some(Purpose::Login { user, host_key })
    }
}

#[cfg(test)]
mod tests {
    use ring::signature::{Ed25519KeyPair, KeyPair};

    use super::*;
    use crate::crypto::SigningKey;

    fn host_key_of_login(signed_session: &[u8], login_session: &[u8]) -> Option<String> {
        let pair = Ed25519KeyPair::from_seed_unchecked(&[7; 32]).unwrap();
        let host_key =
            [wire::string(b"ssh-ed25519"), wire::string(pair.public_key().as_ref())].concat();
        let signature = SigningKey::Ed25519(pair).sign(signed_session, 0).unwrap();
        let fields =
            [&b"session-bind@openssh.com"[..], &host_key, b"one", &signature].map(wire::string);
        let keyring = Keyring::new("/nonexistent".as_ref(), None);
        let mut connection = Connection { keyring: &keyring, upstream: None, sessions: Vec::new() };
        connection.bind(&[vec![EXTENSION], fields.concat(), vec![0]].concat());

        let login = [&b"git"[..], b"ssh-connection", b"publickey"].map(wire::string).concat();
        match connection
            .purpose(&[wire::string(login_session), vec![USERAUTH_REQUEST], login].concat())
        {
            Some(Purpose::Login { host_key, .. }) => host_key,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_login_names_a_host_only_for_a_session_that_it_signed() {
        assert!(host_key_of_login(b"one", b"one").is_some());
        assert_eq!(host_key_of_login(b"one", b"two"), None);
        assert_eq!(host_key_of_login(b"two", b"one"), None);
    }
}
