//! Wires the parts together, starts them, and stops them in order.

mod chores;
pub mod cli;
mod configuration;
mod inventory;
pub mod local;
mod rehearsal;
mod reload;
mod settings;

use std::sync::Arc;

use anyhow::{Context as _, anyhow};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

pub use configuration::Configuration;

use crate::delivery::transport::Connections;
use crate::entrances::http::{Listener, Service};
use crate::gateway::Gateway;
use crate::platform::arrivals::{Arrivals, WriteWatcher};
use crate::platform::database::{Database, ReadSlots};
use crate::platform::home::Home;
use crate::platform::payloads::Payloads;
use crate::platform::users::{self, SignIn};
use crate::queue::{self, Queue};
use crate::workflows::{Context, Definitions};

/// The sizes of a node's pools of database connections. Each node has one more connection, which listens for hints.
/// Three nodes then fit in the 97 connections that Postgres gives an ordinary user by default.
const WORKER_CONNECTIONS: u32 = 11;
const CALLER_CONNECTIONS: u32 = 8;
const LARGE_READS: u32 = 4;
const SMALL_READS: u32 = 2;
const CONSOLE_CONNECTIONS: u32 = 3;
const CHORE_CONNECTIONS: u32 = 3;

/// Runs the gateway until SIGTERM or SIGINT. A reload reads the configuration with the same `flags`. `on_ready` is
/// called once the gateway serves.
pub async fn serve(
    configuration: Configuration,
    flags: settings::Flags,
    on_ready: impl FnOnce(),
) -> anyhow::Result<()> {
    let Configuration { home, settings, definitions, schedules, producer, tls, inventory, read_at } = configuration;
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let hangup = signal(SignalKind::hangup())?;
    // The commands of this machine use the admin listener, and could not check a certificate made for a public name.
    let admin_tls = tls.clone().filter(|_| !settings.admin_listen.ip().is_loopback());
    let (listener, admin_listener) =
        (Listener::bind(settings.listen, tls.clone())?, Listener::bind(settings.admin_listen, admin_tls)?);

    home.create().with_context(|| format!("cannot make the home {}", home.root().display()))?;
    // The system's temporary folder may be small, or held in memory.
    _ = tempfile::env::override_temp_dir(&home.payloads());
    definitions.profiles.credentials.create_key(&home)?;
    let staging_folder = settings.staging_folder(&home);
    std::fs::create_dir_all(&staging_folder).with_context(|| format!("cannot make {}", staging_folder.display()))?;
    let database = Database::open(&home, settings.database_url.as_deref()).await?;
    if settings.require_fsync {
        database.abilities.require_fsync()?;
    }
    if producer.is_some() {
        // The producer needs idle_session_timeout, so that another node can take over from a silent one.
        database.abilities.require_version(14, "the producer")?;
    }
    let pool = database.pool(CALLER_CONNECTIONS);
    users::add_first_admin(&home, &pool).await?;
    database.share();

    let options = queue::Options {
        policies: definitions.streams.policies(),
        lease: settings.lease,
        max_pending_tasks: settings.max_pending_requests as usize,
        max_pending_bytes: settings.max_pending_size.0 as usize,
    };
    let queue = Queue::start(database.leased_pool(WORKER_CONNECTIONS, settings.lease), options);
    let (definitions, schedules) = (watch::Sender::new(definitions), watch::Sender::new(Arc::new(schedules)));
    let readers = database.reader_pool(LARGE_READS + SMALL_READS, settings.lease);
    let context = new_context(&home, &settings, readers, admin_listener.url()?, definitions.subscribe());
    let (at_start, scheduled) = (context.definitions(), schedules.borrow().clone());
    for problem in rehearsal::refusals(&context, &at_start, &scheduled).await {
        tracing::warn!("{problem}");
    }
    context.follow_feed_definitions(&pool).await.context("cannot give the stored records the keys of their feeds")?;
    let workers = queue.work(context.clone());
    let gateway = Arc::new(Gateway {
        context,
        queue,
        pool: pool.clone(),
        sync_wait: settings.sync_wait,
        was_ready: true.into(),
        stopping: CancellationToken::new(),
        stopped: CancellationToken::new(),
    });

    let mut producing = JoinSet::new();
    if let Some(producer) = producer {
        producing.spawn(producer.start(gateway.stopping.clone(), &database, tls.clone())?);
    }
    let (current_schedules, chore_pool) =
        (schedules.subscribe(), database.leased_pool(CHORE_CONNECTIONS, settings.lease));
    let running = reload::Running::start(gateway.clone(), definitions, schedules, tls.clone(), flags, inventory)?;
    let node = reload::Node::join(running, settings.lease, read_at.elapsed()).await?;
    let (reloads, requested_reloads) = mpsc::channel(1);
    let mut reloading = reload::start(&node, chore_pool.clone(), requested_reloads, hangup);
    let mut chores =
        chores::start(&gateway, chore_pool, current_schedules.clone(), tls, settings.retention, settings.lease);
    let address = local::Address::new(listener.url()?, admin_listener.url()?);
    let service = Service {
        gateway: gateway.clone(),
        sign_in: SignIn::new(pool, &address.password),
        history: database.pool(CONSOLE_CONNECTIONS),
        schedules: current_schedules,
        reloads,
        public_url: settings.public_url,
        admin_address: admin_listener.address()?,
    };
    let server = service.serve([listener, admin_listener])?;
    let (handle, mut serving) = (server.handle(), tokio::spawn(server));
    let run_file = address.publish(&home)?;
    tracing::info!(url = address.url, admin = address.admin_url, home = %home.root().display(), region = settings.region, "serving");
    on_ready();

    // A part that cannot restart itself ends the process, which the service manager then restarts.
    let outcome = tokio::select! {
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
        ended = &mut serving => Ok(ended?.context("the HTTP server failed")?),
        Some(_) = producing.join_next() => Err(anyhow!("the producer has ended; the log has the details")),
        Some(_) = reloading.join_next() => Err(anyhow!("the reloads have ended; the log has the details")),
        Some(_) = chores.join_next() => Err(anyhow!("the chores have ended; the log has the details")),
    };
    tracing::info!("stopping");
    drop((run_file, chores, reloading));
    gateway.stopping.cancel();
    // Polls are still answered while the work finishes.
    _ = tokio::join!(
        workers.stop(settings.stop_grace),
        tokio::time::timeout(settings.stop_grace, async { tokio::join!(node.leave(), producing.join_all()) })
    );
    gateway.stopped.cancel();
    handle.stop(true).await;
    drop(database);
    tracing::info!("stopped");
    outcome
}

fn new_context(
    home: &Home,
    settings: &settings::Settings,
    readers: sqlx::PgPool,
    admin_url: String,
    current_definitions: watch::Receiver<Arc<Definitions>>,
) -> Arc<Context> {
    let (payloads, staging_folder) = (Payloads::new(home.payloads()), settings.staging_folder(home));
    let writers = Arc::new(WriteWatcher::watch(&staging_folder, notify::RecursiveMode::Recursive, || {}));
    Arc::new(Context {
        home: home.clone(),
        arrivals: Arrivals { payloads, limits: settings.limits(), quiet_period: settings.quiet_period, writers },
        connections: Connections::start(),
        staging_folder,
        readers,
        read_slots: ReadSlots::new(LARGE_READS, SMALL_READS),
        heartbeat: settings.lease / 4,
        admin_url,
        unreadable_endpoints: Default::default(),
        current_definitions,
    })
}
