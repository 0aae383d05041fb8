//! Which modules log how much. A logger is a module, named as in Spring: `eaglegate.producer`, or `ROOT` for all.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use tracing::Level;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;

const ROOT: &str = "ROOT";
/// The DMaaP adapter's loggers stand for the producer.
const ADAPTER: &str = "org.oran.dmaapadapter";
/// The FTP library would log the passwords that it sends, so its level cannot be raised.
const FTP_LIBRARY: &str = "suppaftp";
const QUIET_LIBRARIES: [(&str, LevelFilter); 4] = [
    ("actix_server", LevelFilter::WARN),
    ("object_store", LevelFilter::WARN),
    ("sqlx", LevelFilter::ERROR),
    (FTP_LIBRARY, LevelFilter::OFF),
];

#[derive(Clone)]
pub struct Levels {
    root: LevelFilter,
    by_module: BTreeMap<String, LevelFilter>,
}

impl Default for Levels {
    fn default() -> Self {
        Self { root: LevelFilter::INFO, by_module: QUIET_LIBRARIES.map(|(name, level)| (name.into(), level)).into() }
    }
}

impl Levels {
    /// Applies directives such as `warn,eaglegate=debug`.
    pub fn apply(&mut self, directives: &str) -> anyhow::Result<()> {
        let targets: Targets = directives.parse().context("it must be a level, such as info or debug")?;
        self.root = targets.default_level().unwrap_or(self.root);
        targets.iter().try_for_each(|(logger, level)| self.set(logger, Some(level)))
    }

    /// Without a level, the logger follows its parent again.
    pub fn set(&mut self, logger: &str, level: Option<LevelFilter>) -> anyhow::Result<()> {
        let is_name = logger.chars().all(|each| each.is_ascii_alphanumeric() || "._:-$".contains(each));
        ensure!(is_name && (1..=200).contains(&logger.len()), "a logger has a name such as ROOT or eaglegate.producer");
        ensure!(!logger.starts_with(FTP_LIBRARY), "{FTP_LIBRARY} stays off, since it would log passwords");
        match (module(logger), level) {
            (None, level) => self.root = level.unwrap_or(Self::default().root),
            (Some(module), Some(level)) => _ = self.by_module.insert(module, level),
            (Some(module), None) => _ = self.by_module.remove(&module),
        }
        Ok(())
    }

    /// The loggers that have a level of their own.
    pub fn loggers(&self) -> impl Iterator<Item = String> {
        [ROOT.to_owned()].into_iter().chain(self.by_module.keys().map(|module| module.replace("::", ".")))
    }

    pub fn configured(&self, logger: &str) -> Option<LevelFilter> {
        module(logger).map_or(Some(self.root), |module| self.by_module.get(&module).copied())
    }

    pub fn effective(&self, logger: &str) -> LevelFilter {
        let (filter, module) = (self.filter(), module(logger).unwrap_or_default());
        let levels = [Level::TRACE, Level::DEBUG, Level::INFO, Level::WARN, Level::ERROR];
        levels.into_iter().find(|level| filter.would_enable(&module, level)).into()
    }

    pub(super) fn filter(&self) -> Targets {
        Targets::new().with_default(self.root).with_targets(self.by_module.clone())
    }
}

pub fn parse_level(name: &str) -> anyhow::Result<LevelFilter> {
    let level = name.trim().parse().ok().filter(|_| !name.trim().is_empty());
    level.context("a level is one of OFF, ERROR, WARN, INFO, DEBUG and TRACE")
}

/// Returns the module path of a logger, or `None` for the root logger.
fn module(logger: &str) -> Option<String> {
    let logger = if logger.starts_with(ADAPTER) { "eaglegate.producer" } else { logger };
    (!logger.eq_ignore_ascii_case(ROOT)).then(|| logger.replace('.', "::"))
}
