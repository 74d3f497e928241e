//! TOML.

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::document::{Field, Parsed, Place, Quote};

pub fn parse(text: &str) -> Parsed<Vec<Field>> {
    let table = DeTable::parse(text).map_err(|error| error.span().map_or(0, |span| span.start))?;
    let mut fields = Vec::new();
    for (name, value) in table.get_ref() {
        collect(text, &Place::default().member(name.get_ref()), value, &mut fields)?;
    }
    Ok(fields)
}

fn collect(
    text: &str,
    place: &Place,
    value: &Spanned<DeValue<'_>>,
    fields: &mut Vec<Field>,
) -> Parsed<()> {
    let span = value.span();
    if place.is_too_deep() {
        return Err(span.start);
    }
    match value.get_ref() {
        DeValue::Table(table) => {
            for (name, value) in table {
                collect(text, &place.member(name.get_ref()), value, fields)?;
            }
        }
        DeValue::Array(items) => {
            for (index, value) in items.iter().enumerate() {
                collect(text, &place.item(index), value, fields)?;
            }
        }
        DeValue::String(_) => {
            let (width, quote) = match text[span.clone()].as_bytes() {
                [b'"', b'"', b'"', ..] | [b'\'', b'\'', b'\'', ..] => (3, Quote::Block),
                [b'"', ..] => (1, Quote::Double),
                _ => (1, Quote::Single),
            };
            fields.push(place.field(span.start + width..span.end - width, quote));
        }
        DeValue::Integer(_) | DeValue::Float(_) => fields.push(place.field(span, Quote::Number)),
        DeValue::Boolean(_) | DeValue::Datetime(_) => {}
    }
    Ok(())
}
