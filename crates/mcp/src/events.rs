//! Reads server-sent events, in whatever pieces they arrive.

use reins_jsonrpc::MAX_MESSAGE_BYTES;

/// One server-sent event.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Event {
    /// Its type, which may be empty.
    pub name: Vec<u8>,
    /// Its lines of data, each with a line feed. What is over the limit of a message is left out.
    pub data: Vec<u8>,
}

/// The state of one stream of events.
#[derive(Default)]
pub struct Events {
    line: Vec<u8>,
    event: Event,
    has_fields: bool,
    follows_return: bool,
}

impl Events {
    /// Returns the events that `piece` completes.
    pub fn feed(&mut self, piece: &[u8]) -> Vec<Event> {
        let mut events = Vec::new();
        for &byte in piece {
            match byte {
                b'\n' if self.follows_return => {}
                b'\n' | b'\r' => events.extend(self.end_line()),
                _ if self.line.len() + self.event.data.len() >= MAX_MESSAGE_BYTES => {}
                _ => self.line.push(byte),
            }
            self.follows_return = byte == b'\r';
        }
        events
    }

    /// Whether another event could be put into the stream here.
    pub fn is_between_events(&self) -> bool {
        self.line.is_empty() && !self.has_fields
    }

    fn end_line(&mut self) -> Option<Event> {
        let line = std::mem::take(&mut self.line);
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
        if line.is_empty() {
            return std::mem::take(&mut self.has_fields).then(|| std::mem::take(&mut self.event));
        }
        // A line that starts with a colon is a comment.
        self.has_fields |= !line.starts_with(b":");
        if let Some(name) = line.strip_prefix(b"event:") {
            self.event.name = name.trim_ascii().to_vec();
        } else if let Some(data) = line.strip_prefix(b"data:") {
            self.event.data.extend(data.trim_ascii_start());
            self.event.data.push(b'\n');
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_line_ending_and_any_cut_give_the_same_events() {
        let expected = [
            Event { name: b"endpoint".to_vec(), data: b"/a\n".to_vec() },
            Event { name: Vec::new(), data: b"{\n}\n".to_vec() },
        ];
        for ending in ["\n", "\r\n", "\r"] {
            let stream =
                "\u{feff}event: endpoint\ndata: /a\n\n: ping\n\nid: 1\ndata:{\ndata: }\n\n";
            let stream = stream.replace('\n', ending);
            for size in 1..stream.len() {
                let mut events = Events::default();
                let found = stream.as_bytes().chunks(size).flat_map(|piece| events.feed(piece));
                assert_eq!(Vec::from_iter(found), expected);
                assert!(events.is_between_events());
            }
        }
    }
}
