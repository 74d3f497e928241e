//! Redis and Valkey.
//!
//! Deleting a key is harmless if the run made it, if it is missing, or if it would expire anyway.
//! Only the server knows, so reins sends `PTTL` ahead of a key's first write and ahead of a doubtful
//! deletion, and keeps the reply to itself. In a transaction the server would only queue that. So
//! reins does the queueing, and sends the whole transaction once the client ends it.

pub mod commands;
mod detect;
pub mod resp;

use std::collections::VecDeque;
use std::hash::BuildHasher;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;

use self::commands::Command;
use super::passwords::{Password, Proof};
use super::pipe::{Half, pipes, relay};
use super::refusals::Refusals;
use super::statements::{MAX_STATEMENT, server_key};
use crate::connection::Connection;
use crate::credentials::Credential;
use crate::database::DatabaseProtocol;
use crate::database::keys::{Keys, Owner};
use crate::database::ownership::ALL_DATABASES;
use crate::stream::Stream;
use crate::tls::is_certificate_refusal;

const MAX_PROBES: usize = 1 << 20;
/// A probe can queue behind a blocking command, or behind replies that the client is not reading.
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
/// Commands that end a transaction, or that the server does not simply queue, or whose own reply
/// reins reads.
const NOT_QUEUED: [&str; 17] = [
    "EXEC",
    "DISCARD",
    "MULTI",
    "WATCH",
    "RESET",
    "QUIT",
    "SELECT",
    "AUTH",
    "HELLO",
    "CONFIG",
    "MONITOR",
    "SUBSCRIBE",
    "PSUBSCRIBE",
    "SSUBSCRIBE",
    "UNSUBSCRIBE",
    "PUNSUBSCRIBE",
    "SUNSUBSCRIBE",
];
/// What `PTTL` answers for a key that never expires.
const LASTING: i64 = -1;
const MAY_SHOW_PASSWORD: &str =
    "in a transaction or a subscription, reins cannot keep the password out of its reply";

/// Replies that reins needs to read.
enum Probe {
    BeforeWrite {
        key: u64,
    },
    BeforeDeletion,
    /// The client's own `SELECT`, with the database that it leaves.
    Select {
        earlier: String,
    },
    /// A `PING` that keeps the place of a command which reins has queued, and the reply to give.
    Queued(&'static str),
    /// That command, which the client has had a reply to.
    Replayed,
    /// The client's own `EXEC`.
    Exec,
    /// The client's own login, as it sent it.
    Login(Proof),
    /// The same, with a real password for its placeholder.
    RealLogin,
    /// The client's own `CONFIG`, whose reply may hold that password.
    Settings(Arc<Credential>),
}

/// What both directions share.
#[derive(Default)]
struct State {
    database: String,
    /// Each with the number of its reply.
    probes: VecDeque<(u64, Probe)>,
    /// Whether a probe before the current deletion found a lasting key, or failed.
    found_lasting_key: bool,
    /// Where a cluster has sent a command of the current transaction.
    redirection: Option<Vec<u8>>,
    refusals: Refusals<String>,
}

struct Session {
    connection: Arc<Connection>,
    keys: Arc<Mutex<Keys>>,
    state: Mutex<State>,
    /// The number of the latest probe that has been answered.
    answered: watch::Sender<u64>,
}

pub async fn serve(connection: Arc<Connection>, client: Stream, server: Stream) -> io::Result<()> {
    let keys = connection
        .network
        .databases
        .keys
        .lock()
        .entry(server_key(&connection))
        .or_default()
        .clone();
    let session = Session {
        keys,
        connection,
        state: Mutex::new(State { database: "0".into(), ..State::default() }),
        answered: watch::Sender::new(0),
    };
    let (pipe, mut replies) = pipes(client, server);
    let requests = Requests {
        session: &session,
        pipe,
        user: "default".into(),
        password: None,
        sent: 0,
        last_probe: 0,
        queue: None,
        in_transaction: false,
        is_counted: true,
    };
    let outcome = relay(requests.relay(), session.relay_replies(&mut replies)).await;
    // In TLS 1.3 a server's refusal of the client comes after the handshake.
    if outcome.as_ref().is_err_and(is_certificate_refusal) {
        session.connection.note_uninspectable("the server wants the client's own certificate");
    }
    outcome
}

impl Session {
    async fn relay_replies(&self, pipe: &mut Half) -> io::Result<()> {
        let mut count = 0;
        while pipe.has_more().await? {
            let mut line = resp::read_line(pipe).await?;
            // A push answers no command.
            if line[0] != b'>' {
                count += 1;
            }
            let probe = self.state.lock().probes.pop_front_if(|(number, _)| *number == count);
            let mut hidden = None;
            if let Some((_, probe)) = probe {
                let is_clients_own = !matches!(
                    probe,
                    Probe::BeforeWrite { .. } | Probe::BeforeDeletion | Probe::Replayed
                );
                match probe {
                    Probe::Login(proof) if line.starts_with(b"-WRONGPASS") => {
                        if let Some(why) = self.connection.explain_failed_login(&proof).await? {
                            line = resp::error(&format!("WRONGPASS {why}"));
                        }
                    }
                    // A server that lacks the command quotes its arguments.
                    Probe::RealLogin if line[0] == b'-' => {
                        let text = String::from_utf8_lossy(&line[1..]);
                        line = resp::error(
                            text.split(", with args").next().unwrap_or_default().trim_end(),
                        );
                    }
                    Probe::Queued(reply) => line = reply.into(),
                    Probe::Exec => {
                        let redirection = self.state.lock().redirection.take();
                        line = redirection.filter(|_| line[0] == b'-').unwrap_or(line);
                    }
                    Probe::Settings(password) => hidden = Some(password),
                    probe => self.learn(probe, &line),
                }
                self.answered.send_replace(count);
                if !is_clients_own {
                    continue;
                }
            }
            if line[0] == b'-'
                && let Some(why) = self.state.lock().refusals.take(&line)
            {
                line = resp::error(&format!("NOPERM reins refused this command: {why}"));
            }
            resp::pass_reply(pipe, line, hidden.as_deref()).await?;
        }
        Ok(())
    }

    fn learn(&self, probe: Probe, reply: &[u8]) {
        let time_to_live = reply.strip_prefix(b":").and_then(resp::number);
        match (probe, time_to_live) {
            (Probe::BeforeWrite { key }, Some(LASTING)) => self.keys.lock().note(key, Owner::User),
            (Probe::BeforeWrite { key }, Some(_)) => self.keys.lock().note(key, Owner::Run),
            (Probe::Replayed, _) if reply.starts_with(b"-MOVED") || reply.starts_with(b"-ASK") => {
                self.state.lock().redirection = Some(reply.to_vec());
            }
            // The deletion will be sent to another node too, and is judged there.
            (Probe::BeforeDeletion, None) if reply.starts_with(b"-MOVED") => {}
            (Probe::BeforeDeletion, None | Some(LASTING)) => {
                self.state.lock().found_lasting_key = true
            }
            (Probe::Select { earlier }, _) if reply[0] == b'-' => {
                self.state.lock().database = earlier
            }
            _ => {}
        }
    }
}

#[derive(Default)]
struct Queue {
    commands: Vec<Vec<u8>>,
    size: usize,
}

/// The direction from the client to the server.
struct Requests<'a> {
    session: &'a Session,
    pipe: Half,
    user: String,
    /// The password that reins has logged in with.
    password: Option<Arc<Credential>>,
    /// How many commands the server has been sent, probes included.
    sent: u64,
    last_probe: u64,
    /// The transaction that the server has yet to hear of.
    queue: Option<Queue>,
    /// Whether the server is in one.
    in_transaction: bool,
    /// Whether each command still gets exactly one reply, which a subscriber's do not.
    is_counted: bool,
}

impl Requests<'_> {
    async fn relay(mut self) -> io::Result<()> {
        while self.pipe.has_more().await? {
            let Some(words) = resp::read_command(&mut self.pipe).await? else {
                let why = self.session.connection.refuse_too_long().await;
                self.refuse(why).await?;
                continue;
            };
            let Some(command) = Command::new(&words) else { continue };
            if NOT_QUEUED.contains(&command.verb.as_str()) || command.has_subcommand("REPLY") {
                self.send_queue().await?;
            }
            match self.authorize(&command).await? {
                Ok(()) if command.verb == "MULTI" && self.can_probe() => {
                    self.queue = Some(Queue::default());
                    self.enqueue(&words, "+OK\r\n").await?;
                }
                Ok(()) if self.queue.is_some() => {
                    self.track(&command).await?;
                    self.enqueue(&words, "+QUEUED\r\n").await?;
                }
                Ok(()) => {
                    self.track(&command).await?;
                    match command.password_index() {
                        Some(index) if self.can_probe() => {
                            self.log_in(words.clone(), index + 1).await?
                        }
                        _ => self.send(&words).await?,
                    }
                }
                Err(why) => self.refuse(why).await?,
            }
        }
        Ok(())
    }

    async fn send(&mut self, words: &[impl AsRef<[u8]>]) -> io::Result<()> {
        self.sent += 1;
        self.pipe.write(&resp::encode(words)).await
    }

    /// The `PING` keeps `reply` in order with the server's own.
    async fn enqueue(&mut self, words: &[Vec<u8>], reply: &'static str) -> io::Result<()> {
        self.watch_next(Probe::Queued(reply));
        self.send(&["PING"]).await?;
        let Some(queue) = &mut self.queue else { return Ok(()) };
        let command = resp::encode(words);
        queue.size += command.len();
        queue.commands.push(command);
        if queue.size > MAX_STATEMENT {
            self.send_queue().await?;
        }
        Ok(())
    }

    /// From here on, the server does the queueing.
    async fn send_queue(&mut self) -> io::Result<()> {
        let Some(queue) = self.queue.take() else { return Ok(()) };
        self.in_transaction = true;
        for command in queue.commands {
            self.watch_next(Probe::Replayed);
            self.sent += 1;
            self.pipe.write(&command).await?;
        }
        Ok(())
    }

    /// Sends a login, in which the word at `index` is the password.
    async fn log_in(&mut self, mut words: Vec<Vec<u8>>, index: usize) -> io::Result<()> {
        let sent = words[index].clone();
        let proof: Proof = Arc::new(move |password| password.as_bytes() == sent);
        match self.session.connection.password_of(&proof).await? {
            Password::Refused(why) => return self.refuse(why).await,
            Password::Other => self.watch_next(Probe::Login(proof)),
            Password::Approved(password) => {
                words[index] = password.real.clone().into();
                self.password = Some(password);
                self.watch_next(Probe::RealLogin);
            }
        }
        self.send(&words).await
    }

    /// The stand-in is an unknown command, which also makes the server discard a transaction.
    async fn refuse(&mut self, why: String) -> io::Result<()> {
        self.send_queue().await?;
        let mark = self.session.state.lock().refusals.add(why);
        self.send(&[mark]).await
    }

    /// The inner error is the reason for a refusal.
    async fn authorize(&mut self, command: &Command<'_>) -> io::Result<Result<(), String>> {
        if command.verb == "CONFIG" && self.password.is_some() && !self.can_probe() {
            return Ok(Err(MAY_SHOW_PASSWORD.into()));
        }
        let connection = &self.session.connection;
        let deleted = command.keys_deleted(&self.session.keys.lock().scripts);
        let deletes_users_key = !deleted.is_empty() && self.has_users_key(&deleted).await?;
        let database = self.session.state.lock().database.clone();
        let finding = connection.with_judge(DatabaseProtocol::Redis, Some(&self.user), |judge| {
            command.judge(judge, &database, deletes_users_key)
        });
        Ok(connection
            .inspect(finding.into_message(&connection.to, &command.shown(), command.text()))
            .await)
    }

    fn hash(&self, key: &[u8]) -> u64 {
        let database = &self.session.state.lock().database;
        self.session.keys.lock().hasher.hash_one((database, key))
    }

    fn owner(&self, key: &[u8]) -> Option<Owner> {
        let key = self.hash(key);
        self.session.keys.lock().owners.get(&key).copied()
    }

    /// In a transaction the server would only queue a probe.
    fn can_probe(&self) -> bool {
        self.is_counted
            && !self.in_transaction
            && self.session.state.lock().probes.len() < MAX_PROBES
    }

    /// Has `probe` read the reply to the next command.
    fn watch_next(&mut self, probe: Probe) {
        let number = self.sent + 1;
        if matches!(probe, Probe::BeforeWrite { .. } | Probe::BeforeDeletion | Probe::Select { .. })
        {
            self.last_probe = number;
        }
        self.session.state.lock().probes.push_back((number, probe));
    }

    async fn probe(&mut self, key: &[u8], probe: Probe) -> io::Result<()> {
        self.watch_next(probe);
        self.send(&[&b"PTTL"[..], key]).await
    }

    /// Returns whether every probe was answered in time.
    async fn wait_for_probes(&mut self) -> io::Result<bool> {
        self.pipe.to.flush().await?;
        let mut answered = self.session.answered.subscribe();
        let all = answered.wait_for(|number| *number >= self.last_probe);
        Ok(tokio::time::timeout(PROBE_TIMEOUT, all).await.is_ok())
    }

    /// Whether any of `keys` may be a lasting key that the run did not make.
    async fn has_users_key(&mut self, keys: &[Vec<u8>]) -> io::Result<bool> {
        if keys.iter().all(|key| self.owner(key) == Some(Owner::Run)) {
            return Ok(false);
        }
        if !self.wait_for_probes().await? {
            return Ok(true);
        }
        self.session.state.lock().found_lasting_key = false;
        for key in keys {
            if self.owner(key) == Some(Owner::Run) {
                continue;
            }
            if !self.can_probe() {
                return Ok(true);
            }
            self.probe(key, Probe::BeforeDeletion).await?;
        }
        Ok(!self.wait_for_probes().await? || self.session.state.lock().found_lasting_key)
    }

    /// Follows what an allowed command does to keys and to the session.
    async fn track(&mut self, command: &Command<'_>) -> io::Result<()> {
        for key in command.keys_created() {
            let hash = self.hash(key);
            if self.can_probe() && self.owner(key).is_none() {
                self.probe(key, Probe::BeforeWrite { key: hash }).await?;
            }
        }
        if let Some(script) = command.script() {
            self.session.keys.lock().scripts.note(script);
        }
        let text = |word: &Vec<u8>| String::from_utf8_lossy(word).into_owned();
        match (command.verb.as_str(), command.arguments) {
            ("DEL" | "UNLINK" | "GETDEL", keys) => {
                for key in keys {
                    let hash = self.hash(key);
                    self.session.keys.lock().owners.remove(&hash);
                }
            }
            ("RENAME" | "RENAMENX", [from, to]) => {
                self.wait_for_probes().await?;
                // A rename that is only queued may never happen, and `RENAMENX` may change nothing.
                let is_sure =
                    command.verb == "RENAME" && self.queue.is_none() && !self.in_transaction;
                let is_runs = self.owner(from) == Some(Owner::Run)
                    && (is_sure || self.owner(to) == Some(Owner::Run));
                let owner = if is_runs { Owner::Run } else { Owner::User };
                let hash = self.hash(to);
                let mut keys = self.session.keys.lock();
                keys.owners.remove(&hash);
                keys.note(hash, owner);
            }
            ("SELECT", [database]) => self.select(text(database)),
            ("AUTH", [user, _]) | ("HELLO", [_, _, user, _, ..]) => self.user = text(user),
            ("CONFIG", _) => {
                if let Some(password) = self.password.clone() {
                    self.watch_next(Probe::Settings(password));
                }
            }
            ("MULTI", _) => self.in_transaction = true,
            ("EXEC", _) if self.is_counted => {
                self.in_transaction = false;
                self.watch_next(Probe::Exec);
            }
            ("EXEC" | "DISCARD", _) => self.in_transaction = false,
            ("RESET", _) => {
                self.in_transaction = false;
                self.session.state.lock().database = "0".into();
            }
            ("SUBSCRIBE" | "PSUBSCRIBE" | "SSUBSCRIBE" | "MONITOR", _)
            | ("UNSUBSCRIBE" | "PUNSUBSCRIBE" | "SUNSUBSCRIBE", _) => self.is_counted = false,
            ("CLIENT", _) if command.has_subcommand("REPLY") => self.is_counted = false,
            _ => {}
        }
        Ok(())
    }

    fn select(&mut self, database: String) {
        // Without seeing the reply, there is no telling which database the session is in.
        let is_watched = self.can_probe();
        let database = if is_watched { database } else { ALL_DATABASES.into() };
        let earlier = std::mem::replace(&mut self.session.state.lock().database, database);
        if is_watched {
            self.watch_next(Probe::Select { earlier });
        }
    }
}
