//! Stored RTRs that are sent by the clock, and loads that are expected by it.

use crate::definitions::Problems;
use crate::home::Home;

pub struct Schedules;

impl Schedules {
    pub fn load(_: &Home, _: chrono_tz::Tz, _: &mut Problems) -> Self {
        Self
    }
}
