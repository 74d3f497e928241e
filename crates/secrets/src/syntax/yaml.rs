//! YAML.

use std::collections::HashMap;

use granit_parser::{Event, Parser, ScalarStyle};

use super::document::{Field, Parsed, Place, Quote, closing_quote, trim};

/// A collection that has begun and not ended.
enum Open {
    /// With the name of the member whose value comes next.
    Mapping(Place, Option<String>),
    /// With the index of the next item.
    Sequence(Place, usize),
}

/// Where the next node goes. `None` if it is a mapping's key.
fn next_place(open: &mut [Open]) -> Option<Place> {
    match open.last_mut() {
        None => Some(Place::default()),
        Some(Open::Mapping(place, name)) => Some(place.member(&name.take()?)),
        Some(Open::Sequence(place, index)) => {
            *index += 1;
            Some(place.item(*index - 1))
        }
    }
}

pub fn parse(text: &str) -> Parsed<Vec<Field>> {
    let mut fields: Vec<Field> = Vec::new();
    let mut anchors = HashMap::new();
    let mut open = Vec::new();
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| error.marker().byte_offset().unwrap_or(0))?;
        let range = span.byte_range().unwrap_or_default();
        match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                match (next_place(&mut open), open.last_mut()) {
                    (Some(place), _) if !value.is_empty() && !range.is_empty() => {
                        anchors.insert(anchor_id, fields.len());
                        fields.push(scalar(text, &place, range, style)?);
                    }
                    (None, Some(Open::Mapping(_, name))) => *name = Some(value.into_owned()),
                    _ => {}
                }
            }
            Event::Alias { anchor_id, .. } => {
                // A value is a secret if it is used as one anywhere.
                let place = next_place(&mut open).ok_or(range.start)?;
                if let Some(&index) = anchors.get(&anchor_id)
                    && crate::is_secret_name(&place.name)
                {
                    fields[index].name = place.name;
                }
            }
            Event::MappingStart { .. } | Event::SequenceStart { .. } => {
                let place = next_place(&mut open).filter(|place| !place.is_too_deep());
                let place = place.ok_or(range.start)?;
                open.push(match event {
                    Event::MappingStart { .. } => Open::Mapping(place, None),
                    _ => Open::Sequence(place, 0),
                });
            }
            Event::MappingEnd { .. } | Event::SequenceEnd { .. } => drop(open.pop()),
            _ => {}
        }
    }
    Ok(fields)
}

fn scalar(
    text: &str,
    place: &Place,
    range: std::ops::Range<usize>,
    style: ScalarStyle,
) -> Parsed<Field> {
    Ok(match style {
        ScalarStyle::Plain { .. } => place.field(trim(text, range), Quote::Bare),
        ScalarStyle::DoubleQuoted { .. } => {
            let close = closing_quote(text, range.start, text.len()).ok_or(range.start)?;
            place.field(range.start + 1..close, Quote::Double)
        }
        ScalarStyle::SingleQuoted { .. } => {
            // Two quotes stand for one.
            let mut close = closing_quote(text, range.start, text.len()).ok_or(range.start)?;
            while text[close + 1..].starts_with('\'') {
                close = closing_quote(text, close + 1, text.len()).ok_or(range.start)?;
            }
            place.field(range.start + 1..close, Quote::Single)
        }
        _ => place.field(trim(text, range), Quote::Block),
    })
}
