//! One message on the bus.

use std::io::{self, Read};

use crate::value::{Decoder, Value};

/// The bus itself, as a destination and as an interface.
pub const BUS: &str = "org.freedesktop.DBus";
const MAX_MESSAGE_BYTES: usize = 1 << 20;
/// What comes before the fields of the header, with their length.
const START_BYTES: usize = 16;
const NO_REPLY_EXPECTED: u8 = 1;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Call = 1,
    Return = 2,
    Error = 3,
    Signal = 4,
}

/// The codes of a header's fields.
#[derive(Clone, Copy)]
pub enum Field {
    Path = 1,
    Interface = 2,
    Member = 3,
    ErrorName = 4,
    ReplySerial = 5,
    Destination = 6,
    Sender = 7,
    Signature = 8,
}

pub struct Message {
    pub bytes: Vec<u8>,
    pub kind: Kind,
    pub serial: u64,
    fields: Vec<Value>,
    pub arguments: Vec<Value>,
}

impl Message {
    pub fn read(mut input: impl Read) -> io::Result<Self> {
        let mut bytes = vec![0; START_BYTES];
        input.read_exact(&mut bytes)?;
        let mut start = Decoder { message: &bytes, at: 4 };
        let [body, serial, fields] = [(); 3].map(|()| start.number(4).unwrap_or_default());
        let length = (START_BYTES + fields as usize).next_multiple_of(8) + body as usize;
        if length > MAX_MESSAGE_BYTES {
            return Err(io::Error::other("a D-Bus message is over 1 MiB"));
        }
        bytes.resize(length, 0);
        input.read_exact(&mut bytes[START_BYTES..])?;
        Self::parse(bytes, serial).ok_or_else(|| io::Error::other("a D-Bus message is malformed"))
    }

    fn parse(bytes: Vec<u8>, serial: u64) -> Option<Self> {
        let kinds = [Kind::Call, Kind::Return, Kind::Error, Kind::Signal];
        let kind = kinds.into_iter().find(|kind| *kind as u8 == bytes[1])?;
        let mut decoder = Decoder { message: &bytes, at: START_BYTES - 4 };
        let Value::List(fields) = decoder.values(b"a(yv)", 0)?.pop()? else { return None };
        let mut message = Self { bytes: Vec::new(), kind, serial, fields, arguments: Vec::new() };
        decoder.at = decoder.at.next_multiple_of(8);
        message.arguments = decoder.values(message.text(Field::Signature).as_bytes(), 0)?;
        Some(Self { bytes, ..message })
    }

    /// A field that is repeated counts as absent, since readers could differ over it.
    fn field(&self, field: Field) -> Option<&Value> {
        let mut values = self.fields.iter().filter_map(|entry| match entry.items() {
            [Value::Number(code), value] if *code == field as u64 => Some(value),
            _ => None,
        });
        values.next().filter(|_| values.next().is_none())
    }

    pub fn text(&self, field: Field) -> &str {
        self.field(field).map_or("", Value::text)
    }

    /// The serial of the call that it answers.
    pub fn reply_serial(&self) -> Option<u64> {
        match self.field(Field::ReplySerial)? {
            Value::Number(serial) => Some(*serial),
            _ => None,
        }
    }

    /// An argument, or an empty list.
    pub fn argument(&self, index: usize) -> &Value {
        static ABSENT: Value = Value::List(Vec::new());
        self.arguments.get(index).unwrap_or(&ABSENT)
    }

    pub fn wants_reply(&self) -> bool {
        self.kind == Kind::Call && self.bytes[2] & NO_REPLY_EXPECTED == 0
    }

    /// The error with which the bus would deny this call.
    pub fn denial(&self, text: &str) -> Vec<u8> {
        let mut fields = Vec::new();
        for (field, code, value) in [
            (Field::ErrorName, b's', string("org.freedesktop.DBus.Error.AccessDenied")),
            (Field::ReplySerial, b'u', number(self.serial as usize)),
            (Field::Sender, b's', string(BUS)),
            (Field::Signature, b'g', b"\x01s\0".to_vec()),
        ] {
            fields.resize(fields.len().next_multiple_of(8), 0);
            fields.extend([field as u8, 1, code, 0]);
            fields.extend(value);
        }
        let body = string(&text.replace('\0', " "));
        let start = vec![b'l', Kind::Error as u8, NO_REPLY_EXPECTED, 1];
        let mut bytes =
            [start, number(body.len()), number(1), number(fields.len()), fields].concat();
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        [bytes, body].concat()
    }
}

fn number(value: usize) -> Vec<u8> {
    (value as u32).to_le_bytes().to_vec()
}

fn string(text: &str) -> Vec<u8> {
    [number(text.len()), text.into(), vec![0]].concat()
}
