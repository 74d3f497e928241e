//! The mounts of a new container, which a request has in two forms.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use serde_json::{Value, json};

use super::json::{field, items};
use super::routes::is_plain_name;
use crate::authorizer::Need;
use crate::failure::{Failure, Result};

const HARMLESS_OPTIONS: [&str; 10] =
    ["ro", "rw", "z", "Z", "nocopy", "cached", "delegated", "consistent", "private", "rprivate"];

pub type DriverOptions = BTreeMap<String, String>;

#[derive(Clone, Debug)]
pub struct Mount {
    pub source: Source,
    /// Where the container has it, free of `..`.
    pub target: PathBuf,
    pub is_writable: bool,
    /// Whether the engine would make a source that is missing.
    pub creates_source: bool,
    form: Form,
}

#[derive(Clone, Debug)]
pub enum Source {
    Path(PathBuf),
    /// The name is empty for an anonymous one.
    Volume {
        name: String,
        options: DriverOptions,
        labels: Value,
    },
    /// Memory, or something that has been asked about as unknown.
    Other,
}

#[derive(Clone, Debug)]
enum Form {
    /// An item of `Binds`, with its options.
    Text(Vec<String>),
    /// An item of `Mounts`.
    Object(Value),
}

impl Mount {
    /// Those of a `HostConfig`.
    pub fn all_in(host: &Value, needs: &mut Vec<Need>) -> Result<Vec<Self>> {
        let mut mounts = Vec::new();
        for text in field::<Vec<String>>(host, "Binds")? {
            mounts.push(Self::of_text(&text, needs)?);
        }
        for object in items(&host["Mounts"]) {
            mounts.push(Self::of_object(object)?);
        }
        Ok(mounts)
    }

    /// `SOURCE:TARGET:OPTIONS`, `SOURCE:TARGET` or `TARGET`.
    fn of_text(text: &str, needs: &mut Vec<Need>) -> Result<Self> {
        let (source, target, options) = match text.split(':').collect::<Vec<_>>()[..] {
            [target] => ("", target, ""),
            [source, target] => (source, target, ""),
            [source, target, options] => (source, target, options),
            _ => return Err(Failure::invalid(format!("the bind {text} has too many colons"))),
        };
        let options = Vec::from_iter(options.split_terminator(',').map(str::to_owned));
        for option in options.iter().filter(|option| !HARMLESS_OPTIONS.contains(&option.as_str())) {
            needs.push(Need::unknown(format!("Binds={option}")));
        }
        let source = if source.starts_with('/') {
            Source::Path(source.into())
        } else {
            volume(source.to_owned(), DriverOptions::new(), Value::Null)?
        };
        // Given both, the engine might take either.
        let has = |wanted: &str| options.iter().any(|option| option == wanted);
        let is_writable = !has("ro") || has("rw");
        let target = absolute(target)?;
        Ok(Self { source, target, is_writable, creates_source: true, form: Form::Text(options) })
    }

    fn of_object(object: &Value) -> Result<Self> {
        let source: String = field(object, "Source")?;
        let source = match field::<String>(object, "Type")?.as_str() {
            "bind" if source.starts_with('/') => Source::Path(source.into()),
            "bind" => return Err(Failure::invalid(format!("the source {source} is not absolute"))),
            "volume" => {
                let options = field(&object["VolumeOptions"]["DriverConfig"], "Options")?;
                volume(source, options, object["VolumeOptions"]["Labels"].clone())?
            }
            "" => return Err(Failure::invalid("a mount has no type")),
            _ => Source::Other,
        };
        Ok(Self {
            source,
            target: absolute(&field::<String>(object, "Target")?)?,
            is_writable: !field::<bool>(object, "ReadOnly")?,
            creates_source: field(&object["BindOptions"], "CreateMountpoint")?,
            form: Form::Object(object.clone()),
        })
    }

    pub fn bind(source: &Path, target: &Path, is_writable: bool) -> Self {
        Self {
            source: Source::Path(source.to_owned()),
            target: target.to_owned(),
            is_writable,
            creates_source: false,
            form: Form::Object(json!({"Type": "bind"})),
        }
    }

    /// Replaces those of a `HostConfig`.
    pub fn write_all(mounts: &[Self], host: &mut Value) -> Result<()> {
        let mut texts = Vec::new();
        let mut objects = Vec::new();
        for mount in mounts {
            match &mount.form {
                Form::Text(options) => texts.push(mount.to_text(options)?),
                Form::Object(object) => objects.push(mount.to_object(object.clone())?),
            }
        }
        host["Binds"] = texts.into();
        host["Mounts"] = objects.into();
        Ok(())
    }

    fn to_text(&self, options: &[String]) -> Result<String> {
        let source = match &self.source {
            Source::Path(path) => as_text(path)?,
            Source::Volume { name, .. } => name,
            Source::Other => "",
        };
        if source.contains(':') {
            return Err(Failure::invalid(format!("{source} has a colon; use --mount for it")));
        }
        let mut options = Vec::from_iter(options.iter().map(String::as_str));
        if !self.is_writable {
            options.retain(|option| !matches!(*option, "ro" | "rw"));
            options.push("ro");
        }
        let parts = [source, as_text(&self.target)?, &options.join(",")];
        Ok(parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(":"))
    }

    fn to_object(&self, mut object: Value) -> Result<Value> {
        if let Source::Path(path) = &self.source {
            object["Source"] = as_text(path)?.into();
        }
        object["Target"] = as_text(&self.target)?.into();
        object["ReadOnly"] = (!self.is_writable).into();
        Ok(object)
    }
}

fn volume(name: String, options: DriverOptions, labels: Value) -> Result<Source> {
    let is_valid = is_plain_name(&name) && !name.contains('/') && !name.starts_with('.');
    if !name.is_empty() && !is_valid {
        return Err(Failure::invalid(format!("{name} is no volume's name, and no absolute path")));
    }
    Ok(Source::Volume { name, options, labels })
}

fn absolute(target: &str) -> Result<PathBuf> {
    if !target.starts_with('/') {
        return Err(Failure::invalid(format!("the target {target} is not absolute")));
    }
    Ok(normalised(target.as_ref()))
}

/// Without `.` and `..`, as the engine cleans a path: by its text alone.
pub fn normalised(path: &Path) -> PathBuf {
    let mut clean = PathBuf::new();
    for component in path.components() {
        match component {
            Component::ParentDir => drop(clean.pop()),
            Component::CurDir => {}
            other => clean.push(other),
        }
    }
    clean
}

fn as_text(path: &Path) -> Result<&str> {
    path.to_str().ok_or_else(|| Failure::invalid(format!("{} is not UTF-8", path.display())))
}
