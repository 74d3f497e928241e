//! Reports the named volumes that the run's containers could write to. They outlast the run, and
//! undo cannot reach them.

use std::sync::atomic::Ordering::SeqCst;

use super::Engine;
use super::container::Container;

impl Engine {
    /// To be called when a container has been started or copied to.
    pub(crate) fn begin_volume_use(&self, container: &Container) {
        container.may_have_written.store(true, SeqCst);
        self.record_volumes_of(container);
    }

    /// Records the volumes of each container that has run at any time since the last call.
    pub fn record_volume_use(&self) {
        for container in self.own_containers() {
            if container.lasting_volumes.is_empty()
                || !container.may_have_written.swap(false, SeqCst)
            {
                continue;
            }
            self.record_volumes_of(&container);
            // A paused container counts as running.
            let details = self.client.inspect("containers", &container.id);
            if details.is_ok_and(|details| details["State"]["Running"] == true) {
                container.may_have_written.store(true, SeqCst);
            }
        }
    }

    fn record_volumes_of(&self, container: &Container) {
        for volume in &container.lasting_volumes {
            self.host.record_volume_use(volume);
        }
    }
}
