//! Checks passwords. A correct password is cached, so that it is fast to check again, and guesses are slowed down.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use argon2::Argon2;
use argon2::password_hash::PasswordVerifier;
use argon2::password_hash::phc::PasswordHash;
use parking_lot::Mutex;
use sqlx::PgPool;
use tokio::sync::{Mutex as AsyncMutex, Semaphore};
use tokio::time::{sleep, timeout};

use super::{Role, User};
use crate::platform::database::with_short_deadline;

/// How long a removed user or an old password still works.
const RECHECK_AFTER: Duration = Duration::from_secs(1);
const FORGET_AFTER: Duration = Duration::from_secs(600);
/// Keeps a client that repeats a wrong password from doing so in a tight loop.
const REPEAT_DELAY: Duration = Duration::from_millis(250);
const MAX_WAIT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub enum Rejection {
    Wrong,
    Throttled,
    Unavailable(sqlx::Error),
}

/// Guesses are throttled for each pair of a client address and a user name. All unknown names count as one.
type ThrottleKey = (Option<IpAddr>, Option<String>);

pub struct SignIn {
    pool: PgPool,
    /// The fingerprint of the password that this process gives to the local commands of its home.
    local: blake3::Hash,
    salt: [u8; 32],
    verified: Mutex<HashMap<blake3::Hash, Verified>>,
    /// Lets only one request look a cached user up again. Otherwise, all requests of a burst would queue for the
    /// database.
    rechecking: AsyncMutex<()>,
    /// Passwords that are known to be wrong. A client with an old password sends it again and again, which is not
    /// guessing and must not be throttled as such.
    wrong_passwords: Mutex<HashMap<blake3::Hash, WrongPassword>>,
    /// The consecutive failures for each key. Its lock lets only one guess be checked at a time.
    throttles: Mutex<HashMap<ThrottleKey, Arc<AsyncMutex<Failures>>>>,
    /// Limits the concurrent hash checks, because each takes 19 MiB and a core.
    hashing: Arc<Semaphore>,
}

#[derive(Clone)]
struct Verified {
    role: Role,
    password_hash: Arc<str>,
    at: Instant,
}

struct WrongPassword {
    password_hash: Option<String>,
    at: Instant,
}

#[derive(Default)]
struct Failures {
    count: u32,
    next_try: Option<Instant>,
}

impl SignIn {
    /// Local commands sign in with this prefix, followed by the login of whoever runs them.
    pub const LOCAL_USER: &str = "eaglegate-command/";

    pub fn new(pool: PgPool, local_password: &str) -> Self {
        let salt = rand::random();
        let local = fingerprint(&salt, Self::LOCAL_USER, local_password);
        Self {
            pool,
            local,
            salt,
            verified: Mutex::default(),
            rechecking: AsyncMutex::default(),
            wrong_passwords: Mutex::default(),
            throttles: Mutex::default(),
            hashing: Semaphore::new(1).into(),
        }
    }

    pub async fn check(&self, name: &str, password: &str, peer: Option<IpAddr>) -> Result<User, Rejection> {
        if let Some(login) = name.strip_prefix(Self::LOCAL_USER)
            && fingerprint(&self.salt, Self::LOCAL_USER, password) == self.local
        {
            return Ok(User::at_the_command_line(login));
        }
        let fingerprint = fingerprint(&self.salt, name, password);
        let user = |role: Role| User { name: name.to_owned(), role };
        let cached =
            || self.verified.lock().get(&fingerprint).map(|each| (each.role, each.at.elapsed() < RECHECK_AFTER));
        let recheck = match cached() {
            Some((role, true)) => return Ok(user(role)),
            Some(_) => Some(timeout(MAX_WAIT, self.rechecking.lock()).await),
            None => None,
        };
        let recheck = recheck.transpose().map_err(|_| Rejection::Unavailable(sqlx::Error::PoolTimedOut))?;
        if let Some((role, true)) = cached() {
            return Ok(user(role));
        }

        let query =
            sqlx::query_as("SELECT role, password_hash FROM users WHERE name = $1").bind(name.replace('\0', ":"));
        let account = with_short_deadline("read an account", query.fetch_optional(&self.pool));
        let account: Option<(Role, String)> = account.await.map_err(Rejection::Unavailable)?;
        let stored_hash = account.as_ref().map(|(_, hash)| hash.as_str());
        let mut is_right = self.cached_result(&fingerprint, stored_hash);
        let _recheck = recheck.filter(|_| is_right == Some(true));
        if is_right.is_none() {
            let throttle = self.throttle((peer, account.as_ref().map(|_| name.to_owned())));
            let mut failures = timeout(MAX_WAIT, throttle.lock()).await.map_err(|_| Rejection::Throttled)?;
            // Many connections of one client arrive together, so another may have checked this password while we
            // waited.
            is_right = self.cached_result(&fingerprint, stored_hash);
            if is_right.is_none() {
                if self.verify(password, stored_hash, &mut failures).await {
                    return self.remember_right(fingerprint, account).map(user);
                }
                // An unknown name is not logged, because it may be a password in the wrong field.
                tracing::warn!(
                    user = stored_hash.map(|_| name),
                    peer = peer.map(tracing::field::display),
                    "wrong user name or password"
                );
                self.remember_wrong(fingerprint, stored_hash);
                return Err(Rejection::Wrong);
            }
        }
        if is_right == Some(true) {
            return self.remember_right(fingerprint, account).map(user);
        }
        sleep(REPEAT_DELAY).await;
        Err(Rejection::Wrong)
    }

    /// Whether the password is right, if it has been checked against this very hash.
    fn cached_result(&self, fingerprint: &blake3::Hash, stored_hash: Option<&str>) -> Option<bool> {
        if self.verified.lock().get(fingerprint).is_some_and(|known| Some(&*known.password_hash) == stored_hash) {
            return Some(true);
        }
        self.wrong_passwords
            .lock()
            .get(fingerprint)
            .filter(|known| known.password_hash.as_deref() == stored_hash)
            .map(|_| false)
    }

    fn remember_right(&self, fingerprint: blake3::Hash, account: Option<(Role, String)>) -> Result<Role, Rejection> {
        let (role, password_hash) = account.ok_or(Rejection::Wrong)?;
        let mut verified = self.verified.lock();
        verified.retain(|_, each| each.at.elapsed() < FORGET_AFTER);
        verified.insert(fingerprint, Verified { role, password_hash: password_hash.into(), at: Instant::now() });
        Ok(role)
    }

    fn remember_wrong(&self, fingerprint: blake3::Hash, stored_hash: Option<&str>) {
        let mut wrong_passwords = self.wrong_passwords.lock();
        wrong_passwords.retain(|_, each| each.at.elapsed() < FORGET_AFTER);
        wrong_passwords
            .insert(fingerprint, WrongPassword { password_hash: stored_hash.map(str::to_owned), at: Instant::now() });
    }

    async fn verify(&self, password: &str, stored_hash: Option<&str>, failures: &mut Failures) -> bool {
        sleep(failures.next_try.map_or(Duration::ZERO, |at| at.saturating_duration_since(Instant::now()))).await;
        // The attempt counts as failed until it has succeeded, so that hanging up early gains nothing.
        failures.count += 1;
        failures.next_try = Some(Instant::now() + Duration::from_millis(10 << failures.count.min(7)));
        let permit = self.hashing.clone().acquire_owned().await;
        let (password, stored_hash) = (password.to_owned(), stored_hash.map(str::to_owned));
        let verify = move || match stored_hash.and_then(|hash| PasswordHash::new(&hash).ok()) {
            Some(hash) => Argon2::default().verify_password(password.as_bytes(), &hash).is_ok(),
            // Hash anyway, so that the timing does not reveal which names exist.
            None => super::hash(&password).is_ok_and(|_| false),
        };
        let is_right = tokio::task::spawn_blocking(move || (verify(), permit).0).await.unwrap_or(false);
        if is_right {
            *failures = Failures::default();
        }
        is_right
    }

    fn throttle(&self, key: ThrottleKey) -> Arc<AsyncMutex<Failures>> {
        let is_stale = |failures: &Failures| failures.next_try.is_none_or(|at| at.elapsed() > FORGET_AFTER);
        let mut throttles = self.throttles.lock();
        throttles.retain(|_, each| Arc::strong_count(each) > 1 || !each.try_lock().is_ok_and(|each| is_stale(&each)));
        throttles.entry(key).or_default().clone()
    }
}

fn fingerprint(salt: &[u8; 32], name: &str, password: &str) -> blake3::Hash {
    let mut hasher = blake3::Hasher::new_keyed(salt);
    hasher.update(&name.len().to_le_bytes()).update(name.as_bytes()).update(password.as_bytes()).finalize()
}
