//! Pulls, loads, tags, pushes and removes images.

use reins_model::Grant;

use super::exchange::Exchange;
use crate::authorizer::Need;
use crate::decode::json::{items, text};
use crate::failure::Result;

impl Exchange<'_, '_> {
    pub fn pull(&mut self) -> Result<()> {
        let image = self.request.query.get("fromImage").to_owned();
        let source = self.request.query.get("fromSrc").to_owned();
        if !matches!(source.as_str(), "" | "-") {
            self.need(Need::new(Grant::Network, format!("the engine would fetch {source}")));
        }
        if image.is_empty() {
            self.request.route.verb = "import";
            return self.add_image();
        }
        self.use_registry_of(&image);
        self.permit(format!("image {}", self.with_tag(&image)))?;
        self.engine.images.adding(|| self.pass())
    }

    fn with_tag(&self, image: &str) -> String {
        match self.request.query.get("tag") {
            "" => image.to_owned(),
            tag => format!("{image}:{tag}"),
        }
    }

    pub fn add_image(&mut self) -> Result<()> {
        self.permit(match self.request.query.get("repo") {
            "" => "an image".to_owned(),
            name => format!("image {}", self.with_tag(name)),
        })?;
        self.engine.images.adding(|| self.pass())
    }

    pub fn ask_registry(&mut self) -> Result<()> {
        let image = format!("{}{}", self.request.name, self.request.query.get("term"));
        self.use_registry_of(&image);
        self.permit(format!("image {image}"))?;
        self.pass()
    }

    pub fn log_in(&mut self) -> Result<()> {
        let server = text(&self.request.body["serveraddress"]).to_owned();
        self.need(Need::new(Grant::Network, "the engine would send it a password"));
        self.permit(format!("at the registry {server}"))?;
        self.pass()
    }

    pub fn push(&mut self) -> Result<()> {
        let name = self.request.name.clone();
        self.use_registry_of(&name);
        self.need(Need::new(Grant::Push(name.clone()), "it uploads an image"));
        self.permit(format!("image {}", self.with_tag(&name)))?;
        self.pass()
    }

    pub fn remove_image(&mut self) -> Result<()> {
        let name = self.request.name.clone();
        let details = self.engine.client.inspect("images", &name)?;
        let tags = items(&details["RepoTags"]);
        let is_named = |tag: &&str| {
            let tag = tag.trim_start_matches("localhost/").trim_start_matches("docker.io/library/");
            tag == name || tag.strip_suffix(":latest") == Some(&name)
        };
        // With another tag left, only this name goes.
        let own_tag =
            tags.iter().map(text).find(is_named).filter(|tag| self.engine.images.is_own(tag));
        if !self.engine.images.is_own(text(&details["Id"])) && (own_tag.is_none() || tags.len() < 2)
        {
            self.need(Need::others("image", &name));
        }
        self.permit(format!("image {name}"))?;
        self.pass()
    }
}
