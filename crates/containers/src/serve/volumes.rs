//! Creates and removes volumes.

use super::exchange::Exchange;
use crate::authorizer::Need;
use crate::decode::json::{field, text};
use crate::failure::{Result, optional};

impl Exchange<'_, '_> {
    pub fn create_volume(&mut self) -> Result<()> {
        let options = field(&self.request.body, "DriverOpts")?;
        self.judge_driver_options(&options);
        self.permit(format!("volume {}", text(&self.request.body["Name"])))?;
        // One that exists already keeps its labels.
        self.engine.label(&mut self.request.body);
        self.pass()
    }

    pub fn remove_volume(&mut self) -> Result<()> {
        let name = self.request.name.clone();
        let details = optional(self.engine.client.inspect("volumes", &name))?;
        if let Some(details) = details.filter(|details| !self.engine.has_made(details)) {
            self.need(Need::others("volume", text(&details["Name"])));
        }
        self.permit(format!("volume {name}"))?;
        self.pass()
    }
}
