//! Which calls concern only a program's own items of the Secret Service.
//!
//! An item is its own if the attribute `service` has one of its names. Its path is learned from the
//! reply to a search for that, or to its creation.

use std::collections::{HashMap, HashSet};

use parking_lot::Mutex;

use crate::message::{BUS, Field, Kind, Message};
use crate::value::Value;

const KEYRING: &str = "org.freedesktop.secrets";
const ATTRIBUTES: &str = "org.freedesktop.Secret.Item.Attributes";
const COMMON_PREFIX: &str = "org.freedesktop.";
/// The paths of items and the calls that await a reply.
const MAX_REMEMBERED: usize = 10_000;

/// A program's items. All its connections share this, since one may use a path that another found.
pub struct OwnItems {
    services: Vec<String>,
    paths: Mutex<HashMap<String, Right>>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Right {
    /// It is another's, and a search for it was approved.
    Read,
    Change,
}

/// What the reply to a call will tell.
enum Awaited {
    Items(Right),
    KeyringsName,
    Nothing,
}

/// What one connection has learned.
pub struct Filter<'a> {
    items: &'a OwnItems,
    /// The keyring's unique names, which are never used again.
    keyring_names: HashSet<String>,
    awaited: HashMap<u64, Awaited>,
}

impl OwnItems {
    /// `services` are the values that `service` has in its items.
    pub fn new(services: Vec<String>) -> Self {
        Self { services, paths: Mutex::default() }
    }

    fn match_only_own(&self, attributes: &Value) -> bool {
        all_and_any(attributes.values_of("service"), |name| {
            self.services.iter().any(|own| own == name.text())
        })
    }

    fn has(&self, right: Right, path: &str) -> bool {
        self.paths.lock().get(path).is_some_and(|held| *held >= right)
    }
}

impl<'a> Filter<'a> {
    pub fn new(items: &'a OwnItems) -> Self {
        Self { items, keyring_names: HashSet::from([KEYRING.to_owned()]), awaited: HashMap::new() }
    }

    /// Whether a client's message needs no verdict.
    pub fn is_harmless(&self, call: &Message) -> bool {
        match call.text(Field::Destination) {
            _ if call.kind != Kind::Call => false,
            BUS => is_harmless_to_bus(call),
            name => self.keyring_names.contains(name) && self.concerns_only_own_items(call),
        }
    }

    fn concerns_only_own_items(&self, call: &Message) -> bool {
        let items = self.items;
        let path = call.text(Field::Path);
        let first = call.argument(0);
        match method_of(call) {
            ("DBus.Peer", "Ping")
            | ("DBus.Introspectable", "Introspect")
            | ("Secret.Service", "OpenSession" | "ReadAlias" | "Unlock")
            | ("Secret.Session", "Close")
            | ("Secret.Prompt", "Prompt" | "Dismiss") => true,
            ("Secret.Service" | "Secret.Collection", "SearchItems") => items.match_only_own(first),
            ("Secret.Collection", "CreateItem") => {
                all_and_any(first.values_of(ATTRIBUTES), |attributes| {
                    items.match_only_own(attributes)
                })
            }
            ("Secret.Service", "GetSecrets") => {
                first.items().iter().all(|item| items.has(Right::Read, item.text()))
            }
            ("Secret.Item", "GetSecret") => items.has(Right::Read, path),
            ("Secret.Item", "SetSecret" | "Delete") => items.has(Right::Change, path),
            ("DBus.Properties", "Get" | "GetAll") => {
                let interface = first.text().strip_prefix(COMMON_PREFIX);
                matches!(interface, Some("Secret.Service" | "Secret.Collection"))
                    || items.has(Right::Read, path)
            }
            ("DBus.Properties", "Set") => {
                let stays_own =
                    call.argument(1).text() == "Label" || items.match_only_own(call.argument(2));
                stays_own && items.has(Right::Change, path)
            }
            _ => false,
        }
    }

    /// What a person is asked about, such as `keyring: SearchItems service=mail`.
    pub fn describe(&self, call: &Message) -> String {
        let [destination, path, interface, member] =
            [Field::Destination, Field::Path, Field::Interface, Field::Member]
                .map(|field| call.text(field));
        if !self.keyring_names.contains(destination) {
            return format!("{destination}: {interface}.{member}");
        }
        let first = call.argument(0);
        let attributes = first.values_of(ATTRIBUTES).next().unwrap_or(first);
        let part = |item: &Value| match item.items() {
            [name, value] => format!("{}={}", name.text(), value.text()),
            _ => item.text().to_owned(),
        };
        let mut parts = Vec::from_iter(attributes.items().iter().map(part));
        parts.sort();
        if interface.ends_with(".Item") || interface.ends_with(".Properties") || parts.is_empty() {
            parts = vec![path.to_owned()];
        }
        format!("keyring: {member} {}", parts.join(" "))
    }

    /// Whether a call that still awaits its reply has this one's serial. Either reply could then be
    /// taken for the other.
    pub fn is_serial_in_use(&self, call: &Message) -> bool {
        self.awaited.contains_key(&call.serial) || self.awaited.len() >= MAX_REMEMBERED
    }

    /// Called with each message that goes to the bus.
    pub fn note_sent(&mut self, call: &Message) {
        let is_for_keyring = self.keyring_names.contains(call.text(Field::Destination));
        let right = if self.is_harmless(call) { Right::Change } else { Right::Read };
        let awaited = match method_of(call) {
            ("DBus", "GetNameOwner") if call.argument(0).text() == KEYRING => Awaited::KeyringsName,
            (_, "SearchItems" | "CreateItem") if is_for_keyring => Awaited::Items(right),
            // The keyring may give the path to another item.
            (_, "Delete") => {
                self.items.paths.lock().remove(call.text(Field::Path));
                Awaited::Nothing
            }
            _ => Awaited::Nothing,
        };
        // A service may reply even to a call that wants no reply.
        self.awaited.insert(call.serial, awaited);
    }

    /// Learns from a message of the bus. Returns whether the client may have it.
    pub fn admits(&mut self, message: &Message) -> bool {
        let sender = message.text(Field::Sender);
        let awaited = message.reply_serial().and_then(|serial| self.awaited.remove(&serial));
        match (message.kind, awaited) {
            (Kind::Return, Some(Awaited::KeyringsName)) if sender == BUS => {
                self.keyring_names.insert(message.argument(0).text().to_owned());
            }
            (Kind::Return, Some(Awaited::Items(right))) => self.add_items(right, message),
            (Kind::Signal, _) if sender == BUS && message.argument(0).text() == KEYRING => {
                let owner = message.argument(2).text();
                self.keyring_names.extend((!owner.is_empty()).then(|| owner.to_owned()));
            }
            _ => {}
        }
        // Other programs' broadcasts tell what the user is doing.
        message.kind != Kind::Signal
            || !message.text(Field::Destination).is_empty()
            || sender == BUS
            || message.text(Field::Path).starts_with("/org/freedesktop/secrets")
    }

    /// A search gives lists of paths. A creation gives one path, and then that of a prompt.
    fn add_items(&self, right: Right, reply: &Message) {
        let listed = reply.arguments.iter().flat_map(Value::items);
        let mut paths = self.items.paths.lock();
        for path in listed.chain([reply.argument(0)]).map(Value::text) {
            if path.len() > "/".len() && paths.len() < MAX_REMEMBERED {
                let held = paths.entry(path.to_owned()).or_insert(right);
                *held = right.max(*held);
            }
        }
    }
}

fn is_harmless_to_bus(call: &Message) -> bool {
    let first = call.argument(0).text();
    match method_of(call) {
        ("DBus", "Hello" | "GetId" | "GetNameOwner" | "NameHasOwner" | "RemoveMatch") => true,
        ("DBus", "ListNames" | "ListActivatableNames") | ("DBus.Peer", "Ping") => true,
        ("DBus", "AddMatch") => !first.contains("eavesdrop"),
        ("DBus", "StartServiceByName") => first == KEYRING,
        _ => false,
    }
}

/// Its interface, without the usual start, and its member.
fn method_of(call: &Message) -> (&str, &str) {
    (
        call.text(Field::Interface).strip_prefix(COMMON_PREFIX).unwrap_or_default(),
        call.text(Field::Member),
    )
}

fn all_and_any<T>(items: impl Iterator<Item = T>, test: impl FnMut(T) -> bool) -> bool {
    let mut items = items.peekable();
    items.peek().is_some() && items.all(test)
}
