//! Reads and checks all that the operator has configured.

use std::sync::Arc;
use std::time::Instant;

use crate::app::inventory::Inventory;
use crate::app::settings::Settings;
use crate::delivery::credentials::Credentials;
use crate::delivery::profiles::Profiles;
use crate::entrances::http::{Certificate, read_certificate};
use crate::entrances::schedules::Schedules;
use crate::platform::calendar::Calendars;
use crate::platform::definitions::Problems;
use crate::platform::home::Home;
use crate::producer;
use crate::records::Feeds;
use crate::workflows::site::SiteWorkflows;
use crate::workflows::streams::Streams;
use crate::workflows::{Definitions, mappings};

/// The settings and the definitions of a home. Reading them changes nothing on disk.
pub struct Configuration {
    pub home: Home,
    pub settings: Settings,
    pub definitions: Arc<Definitions>,
    pub schedules: Schedules,
    pub producer: Option<producer::Config>,
    pub tls: Option<Certificate>,
    pub(super) inventory: Inventory,
    pub(super) read_at: Instant,
}

impl Configuration {
    pub fn load(home: Home, flags: &[(&str, Option<String>)]) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let configuration = Self::read(home, flags, &mut problems);
        if problems.0.is_empty() { Ok(configuration) } else { Err(problems) }
    }

    /// Uses defaults in place of what is wrong. Profiles are read later, so that a bad one stops only its own tasks.
    pub fn read(home: Home, flags: &[(&str, Option<String>)], problems: &mut Problems) -> Self {
        Self::read_beside(home, flags, None, problems)
    }

    /// Reads the configuration for a reload of a node that runs with `old`.
    pub(super) fn read_again(
        home: Home,
        flags: &[(&str, Option<String>)],
        old: &Definitions,
        problems: &mut Problems,
    ) -> Self {
        let new = Self::read_beside(home, flags, Some(old), problems);
        // An endpoint that has not changed is left out, so that a partner's expired key does not block every reload.
        let Definitions { profiles, streams, .. } = &*new.definitions;
        for (name, _) in profiles.endpoints.iter().filter(|(name, now)| old.profiles.endpoints.get(*name) != Some(now))
        {
            let Err(problem) = profiles.endpoint(name, None) else { continue };
            // The first link of the chain names all the places where an endpoint can be defined.
            let cause = problem.chain().skip(1).map(ToString::to_string).collect::<Vec<_>>().join(": ");
            match streams.all().iter().any(|stream| stream.name == *name) {
                true => {
                    problems.add(format!("{}/{name}.toml", new.home.streams().display()), format!("endpoint: {cause}"))
                }
                false => problems.add(new.home.settings_file().display(), format!("endpoints.{name}: {cause}")),
            }
        }
        if Inventory::of_files(&new.home).hash_files() != new.inventory.hash_files() {
            problems.add(new.home.root().display(), "a file changed while it was read. Reload again");
        }
        new
    }

    /// The region and the master key of a `running` node stay as they are.
    fn read_beside(
        home: Home,
        flags: &[(&str, Option<String>)],
        running: Option<&Definitions>,
        problems: &mut Problems,
    ) -> Self {
        let (read_at, files) = (Instant::now(), Inventory::of_files(&home));
        let settings = Settings::load(&home, flags, problems);
        let (region, credentials) = match running {
            Some(running) => (running.region.clone(), running.profiles.credentials.clone()),
            None => {
                (settings.region.clone(), Credentials::new(&home, settings.master_key_file.clone(), &settings.region))
            }
        };
        let streams = Streams::load(&home, problems);
        let mut feeds = Feeds::load(&home.feeds(), problems);
        let mappings = mappings::load(&home.mappings(), &feeds, problems);
        feeds.depend_on(&mappings.routes());
        streams.check_mappings(&home, &mappings, problems);
        let profiles = Profiles {
            credentials,
            allowed_hosts: settings.allowed_hosts.clone(),
            file_root: settings
                .file_sink_root
                .as_ref()
                .map_or_else(|| home.message_center(), |root| home.root().join(root)),
            endpoints: settings.endpoints.clone().into_iter().chain(streams.endpoints()).collect(),
            home: home.clone(),
        };
        let tls = settings.tls_certificate.as_ref().zip(settings.tls_key.as_ref()).and_then(|(certificate, key)| {
            let read = read_certificate(&home.root().join(certificate), &home.root().join(key));
            read.map_err(|error| problems.add(home.settings_file().display(), format!("{error:#}"))).ok()
        });
        let calendars = Calendars::load(&home, problems);
        let workflows = SiteWorkflows::load(&home, &calendars, problems);
        let schedules = Schedules::load(&home, settings.time_zone, &calendars, problems);
        schedules.check_endpoints(&profiles, problems);
        for problem in settings.alerts.iter().flat_map(|rule| rule.problems(&profiles, &streams)) {
            problems.add(home.settings_file().display(), format!("alerts: {problem}"));
        }
        let producer = producer::Config::read(&home, &settings.producer, problems);
        let definitions = Arc::new(Definitions {
            streams,
            feeds,
            mappings,
            profiles,
            alerts: settings.alerts.clone(),
            console_url: settings.console_url.clone(),
            calendars,
            workflows,
            region,
            time_zone: settings.time_zone,
            reuse_archive_names: settings.reuse_archive_names,
            archive_grace: settings.archive_grace,
            ftp_input_folder: settings.ftp_files_location.replace('\\', "/"),
        });
        let inventory = files.with_settings(&settings.given, tls.as_ref());
        Self { home, settings, definitions, schedules, producer, tls, inventory, read_at }
    }
}
