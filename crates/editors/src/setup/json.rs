//! Edits JSON with comments, and leaves all the rest of the text as it is.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstObjectProp, CstRootNode};

/// What editors accept. They ignore a file with any other liberty, and so would never see the edit.
const DIALECT: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// One value, and where it goes.
pub struct Entry {
    objects: Vec<String>,
    key: &'static str,
    value: Wanted,
}

enum Wanted {
    /// This text, in the place of any other value.
    Text(String),
    /// These words, unless there is a value. The user may have added options.
    Words(Vec<String>),
}

impl Entry {
    pub fn at_top(key: &'static str, text: &str) -> Self {
        Self { objects: Vec::new(), key, value: Wanted::Text(text.into()) }
    }

    /// The members of an agent's object in `agent_servers`.
    pub fn agent_server(agent: &str, reins: &str, is_typed: bool) -> Vec<Self> {
        let objects = vec!["agent_servers".to_owned(), format!("{agent} (reins)")];
        let members = [
            ("type", Wanted::Text("custom".into())),
            ("command", Wanted::Text(reins.into())),
            ("args", Wanted::Words(vec!["acp".into(), agent.into()])),
        ];
        let members = members.into_iter().filter(|(key, _)| is_typed || *key != "type");
        members.map(|(key, value)| Self { objects: objects.clone(), key, value }).collect()
    }
}

/// Returns the new text, and each setting that it replaces.
pub fn edit(text: &str, entries: &[Entry]) -> Result<(String, Vec<String>), String> {
    let root = CstRootNode::parse(text, &DIALECT)
        .map_err(|error| format!("it is not valid JSON: {error}"))?;
    let top = root.object_value_or_create().ok_or("it is not a JSON object")?;
    let mut replaced = Vec::new();
    for Entry { objects, key, value } in entries {
        let object = objects.iter().try_fold(top.clone(), |outer, name| object_in(&outer, name))?;
        match (member(&object, key), value) {
            (None, Wanted::Text(text)) => drop(object.append(key, text.as_str().into())),
            (None, Wanted::Words(words)) => {
                object.append(
                    key,
                    CstInputValue::Array(words.iter().map(|it| it.as_str().into()).collect()),
                );
            }
            (Some(member), Wanted::Text(text)) => {
                let old = member.value();
                let old_text =
                    old.as_ref().and_then(|old| old.as_string_lit()?.decoded_value().ok());
                if old_text.as_ref() != Some(text) {
                    replaced.extend(old.map(|old| format!("{key}, which was {old}")));
                    member.set_value(text.as_str().into());
                }
            }
            (Some(_), Wanted::Words(_)) => {}
        }
    }
    Ok((root.to_string(), replaced))
}

/// Of two with one name, an editor goes by the last.
fn member(object: &CstObject, name: &str) -> Option<CstObjectProp> {
    object.properties().into_iter().rfind(|member| member.decoded_name().as_deref() == Some(name))
}

fn object_in(outer: &CstObject, name: &str) -> Result<CstObject, String> {
    let member = member(outer, name)
        .unwrap_or_else(|| outer.append(name, CstInputValue::Object(Vec::new())));
    match member.value() {
        Some(value) if value.as_null_keyword().is_some() => Ok(member.object_value_or_set()),
        _ => member.object_value().ok_or_else(|| format!("its `{name}` is not an object")),
    }
}
