//! The binds and volumes of a new container.

use std::path::{Path, PathBuf};

use reins_model::Grant;
use serde_json::{Value, json};

use super::exchange::Exchange;
use crate::authorizer::Need;
use crate::decode::json::{field, items, text};
use crate::decode::mounts::{DriverOptions, Mount, Source, normalised};
use crate::engine::{Bind, Image};
use crate::failure::{Result, optional};
use crate::host::{BindPlan, Cover, CoverKind};

/// The most that are followed for one container.
const MAX_SYMLINKS: usize = 40;

#[derive(Default)]
pub struct MountPlan {
    /// What the engine gets.
    mounts: Vec<Mount>,
    pub binds: Vec<Bind>,
    /// Those that it names, or takes from another container.
    pub volume_names: Vec<String>,
    /// The requests for the volumes that are missing, which the engine would make with no label.
    new_volumes: Vec<Value>,
    new_folders: Vec<PathBuf>,
}

impl MountPlan {
    /// The targets of the folders that are mounted inside no other.
    fn outermost_folders(&self) -> Vec<&Path> {
        let is_folder = |mount: &&Mount| match &mount.source {
            Source::Path(path) => !path.is_file(),
            Source::Volume { .. } => true,
            Source::Other => false,
        };
        let folders = self.mounts.iter().filter(is_folder);
        let mut targets = Vec::from_iter(folders.map(|mount| mount.target.as_path()));
        targets.sort();
        targets.dedup_by(|inner, outer| inner.starts_with(outer));
        targets
    }
}

impl Exchange<'_, '_> {
    pub fn plan_mounts(&mut self, host: &mut Value) -> Result<MountPlan> {
        let mut plan = MountPlan::default();
        let requested = Mount::all_in(host, &mut self.request.needs)?;
        let tmpfs = host["Tmpfs"].as_object().into_iter().flatten();
        let mut targets = Vec::from_iter(tmpfs.map(|(target, _)| normalised(target.as_ref())));
        targets.extend(requested.iter().map(|mount| mount.target.clone()));
        for mut mount in requested {
            match mount.source.clone() {
                Source::Path(path) => {
                    self.plan_bind(&mut mount, &resolved(&path), &targets, &mut plan)?
                }
                Source::Volume { name, options, labels } => {
                    self.plan_volume(name, &mount.target, &options, labels, &mut plan)?;
                }
                Source::Other => {}
            }
            plan.mounts.push(mount);
        }
        self.plan_inherited_mounts(host, &mut plan)?;
        Ok(plan)
    }

    /// `targets` are those of all the container's mounts.
    fn plan_bind(
        &mut self,
        mount: &mut Mount,
        source: &Path,
        targets: &[PathBuf],
        plan: &mut MountPlan,
    ) -> Result<()> {
        mount.source = Source::Path(source.to_owned());
        let mut bind = Bind {
            source: source.to_owned(),
            target: mount.target.clone(),
            is_writable: mount.is_writable,
            covers: None,
        };
        match self.engine.host.plan_bind(source, mount.is_writable)? {
            BindPlan::Unguarded(why) => {
                let cause = format!("it gets {}, which {why}", source.display());
                self.need(Need::new(Grant::Bind(source.to_owned()), cause));
            }
            BindPlan::Guarded(covers) => {
                for cover in &covers {
                    plan.mounts.extend(mount_for(cover, mount, source, targets));
                }
                bind.is_writable = mount.is_writable;
                bind.covers = Some(covers);
            }
        }
        if mount.creates_source && source.symlink_metadata().is_err() {
            plan.new_folders.push(source.to_owned());
        }
        plan.binds.push(bind);
        Ok(())
    }

    fn plan_volume(
        &mut self,
        name: String,
        target: &Path,
        options: &DriverOptions,
        labels: Value,
        plan: &mut MountPlan,
    ) -> Result<()> {
        let existing = match name.as_str() {
            "" => None,
            _ => optional(self.engine.client.inspect("volumes", &name))?,
        };
        let options = match &existing {
            Some(details) => {
                if !self.engine.has_made(details) {
                    self.need(Need::others("volume", &name));
                }
                field(details, "Options")?
            }
            None => options.clone(),
        };
        if existing.is_none() && !name.is_empty() {
            plan.new_volumes.push(json!({"Name": name, "DriverOpts": options, "Labels": labels}));
        }
        if let Some(source) = self.judge_driver_options(&options) {
            plan.binds.push(Bind {
                source,
                target: target.to_owned(),
                is_writable: true,
                covers: None,
            });
        }
        plan.volume_names.push(name);
        Ok(())
    }

    /// A volume's options are arguments for `mount`. Returns the path that they bind, if any.
    pub fn judge_driver_options(&mut self, options: &DriverOptions) -> Option<PathBuf> {
        let option = |name: &str| options.get(name).map_or("", String::as_str);
        let binds = option("o").split(',').any(|flag| flag.trim().ends_with("bind"));
        let are_known =
            options.keys().all(|name| matches!(name.as_str(), "type" | "device" | "o" | "size"));
        if are_known
            && (option("type") == "tmpfs" && !binds || options.keys().all(|name| name == "size"))
        {
            return None;
        }
        // The engine keeps the path as it is, so it must be free of symlinks at each start.
        let device = PathBuf::from(option("device"));
        if are_known && binds && device.is_absolute() && resolved(&device) == device {
            let cause =
                format!("its volume stands for {}, where reins cannot guard it", device.display());
            self.need(Need::new(Grant::Bind(device.clone()), cause));
            return Some(device);
        }
        let cause = format!("its volume mounts {} {}", option("type"), option("device"));
        self.need(Need::new(Grant::Privileged, cause));
        None
    }

    fn plan_inherited_mounts(&mut self, host: &mut Value, plan: &mut MountPlan) -> Result<()> {
        let mut pinned = Vec::new();
        for entry in field::<Vec<String>>(host, "VolumesFrom")? {
            let (name, mode) = entry.split_at(entry.find(':').unwrap_or(entry.len()));
            let found = self.use_container(name)?;
            plan.binds.extend(found.own.iter().flat_map(|own| own.binds.clone()));
            let details = self.engine.client.inspect("containers", &found.id)?;
            let mounts = items(&details["Mounts"]).iter();
            plan.volume_names.extend(mounts.map(|mount| text(&mount["Name"]).to_owned()));
            pinned.push(format!("{}{mode}", found.id));
        }
        host["VolumesFrom"] = pinned.into();
        Ok(())
    }

    /// A container with covers starts only if its folders are mounted through no symlink. So where
    /// the image has one, as for `/var/run`, the engine is given the real path.
    pub fn resolve_targets(&mut self, plan: &mut MountPlan, image: &str) -> Result<()> {
        if !plan.binds.iter().any(Bind::has_covers_inside) {
            return Ok(());
        }
        let id = text(&self.engine.client.inspect("images", image)?["Id"]).to_owned();
        let image = Image { id, platform: self.request.query.get("platform").to_owned() };
        for _ in 0..MAX_SYMLINKS {
            let symlinks = self.engine.symlinks_in_image(&image, &plan.outermost_folders())?;
            let Some(symlink) = symlinks.first().filter(|link| link.target.is_absolute()) else {
                break;
            };
            let own_targets = Vec::from_iter(plan.mounts.iter().map(|mount| mount.target.clone()));
            let binds = plan.binds.iter_mut().map(|bind| &mut bind.target);
            let own_binds = binds.filter(|target| own_targets.contains(target));
            for target in plan.mounts.iter_mut().map(|mount| &mut mount.target).chain(own_binds) {
                *target = symlink.resolve(target);
            }
            // These are anonymous volumes. Docker's Python client also lists each bind here.
            if let Some(Value::Object(volumes)) = self.request.body.get_mut("Volumes") {
                let resolve = |target: &str| symlink.resolve(target.as_ref()).display().to_string();
                *volumes = volumes.keys().map(|target| (resolve(target), json!({}))).collect();
            }
        }
        Ok(())
    }

    /// Makes what is missing, once the request is permitted.
    pub fn apply_mounts(&self, plan: &mut MountPlan, host: &mut Value) -> Result<()> {
        for folder in &plan.new_folders {
            self.engine.host.create_folder(folder)?;
        }
        for volume in &mut plan.new_volumes {
            self.engine.label(volume);
            self.engine.client.post_json("/volumes/create", volume)?;
        }
        Mount::write_all(&plan.mounts, host)
    }
}

/// The mount for a cover of `source`. A cover of the source itself changes `main` instead.
fn mount_for(cover: &Cover, main: &mut Mount, source: &Path, targets: &[PathBuf]) -> Option<Mount> {
    let inner = cover.path.strip_prefix(source).ok()?;
    let target = main.target.join(inner);
    let cover = match &cover.kind {
        CoverKind::Replaced(copy) => Mount::bind(copy, &target, false),
        CoverKind::ReadOnly => Mount::bind(&cover.path, &target, false),
        CoverKind::Pinned => Mount::bind(&cover.path, &target, true),
    };
    if inner.as_os_str().is_empty() {
        main.source = cover.source;
        main.is_writable &= cover.is_writable;
        return None;
    }
    let hides_it = |other: &PathBuf| {
        target.starts_with(other) && other.starts_with(&main.target) && *other != main.target
    };
    if targets.iter().any(hides_it) { None } else { Some(cover) }
}

/// Free of symlinks, as far as it exists.
pub fn resolved(path: &Path) -> PathBuf {
    let path = normalised(path);
    let real = |above: &Path| {
        let rest = path.strip_prefix(above).ok()?;
        Some(above.canonicalize().ok()?.join(rest).components().collect())
    };
    path.ancestors().find_map(real).unwrap_or_else(|| path.clone())
}
