//! Real servers and tools on the other side of a delivery, each on loopback and in a folder of its own.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::{Pid, User, geteuid};
use tempfile::TempDir;

/// Runs a shell script in a folder, and returns what it printed.
#[track_caller]
pub fn shell(folder: &Path, script: &str) -> Vec<u8> {
    let mut bash = Command::new("bash");
    let output =
        bash.args(["-euo", "pipefail", "-c", script]).current_dir(folder).env("GNUPGHOME", folder).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn this_user() -> String {
    User::from_uid(geteuid()).unwrap().unwrap().name
}

/// A private authority's `cert.pem` for 127.0.0.1, with its `key.pem`.
pub const MAKE_CERTIFICATE: &str = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=partner \
                                    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";

/// What `openssl req -x509` makes unless it is told more: marked as an authority, and with no alternative name.
pub const MAKE_PLAIN_CERTIFICATE: &str =
    "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=partner";

pub struct Partner {
    pub port: u16,
    process: Option<Child>,
    folder: TempDir,
    script: String,
}

impl Partner {
    /// `script` ends by running the server, with `$PORT` and `$PROJECT` set.
    fn start(setup: &str, script: &str) -> Self {
        let folder = TempDir::new().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
        shell(folder.path(), &format!("mkdir files; {setup}"));
        let mut partner = Self { port: free_port(), process: None, folder, script: script.into() };
        partner.resume();
        partner
    }

    /// OpenSSH with three host keys. It takes the keys in `authorized_keys`, at first only `id`.
    pub fn sshd() -> Self {
        Self::sshd_with("")
    }

    /// `options` come first, and so win.
    pub fn sshd_with(options: &str) -> Self {
        let setup = "for kind in ed25519 ecdsa rsa dsa; do ssh-keygen -q -t $kind -N '' -f host_$kind; done
                     ssh-keygen -q -t ed25519 -N '' -f id; cp id.pub authorized_keys
                     if [ $EUID = 0 ]; then mkdir -p /run/sshd; fi";
        let script = r#"exec /usr/sbin/sshd -De -f /dev/null $OPTIONS -p $PORT -h $PWD/host_ed25519 -h $PWD/host_ecdsa -h $PWD/host_rsa \
            -o ListenAddress=127.0.0.1 -o PidFile=none -o StrictModes=no -o AuthorizedKeysFile=$PWD/authorized_keys \
            -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no -o PubkeyAcceptedAlgorithms=+ssh-dss \
            -o "Subsystem sftp internal-sftp -d $PWD/files""#;
        Self::start(setup, &script.replace("$OPTIONS", options))
    }

    pub fn quirky_sftp() -> Self {
        let setup = "ssh-keygen -q -t ed25519 -N '' -f host_ed25519; ssh-keygen -q -t ed25519 -N '' -f id";
        Self::start(
            setup,
            "exec $PROJECT/target/python/bin/python $PROJECT/tests/servers/quirky_sftp.py $PORT host_ed25519 files",
        )
    }

    /// vsftpd for the user `anonymous`. With `tls` it demands TLS, and session reuse on the data channel.
    pub fn vsftpd(tls: bool, more: &str) -> Self {
        let secure = "ssl_enable=YES allow_anon_ssl=YES force_anon_logins_ssl=YES force_anon_data_ssl=YES require_ssl_reuse=YES \
                      rsa_cert_file=$PWD/cert.pem rsa_private_key_file=$PWD/key.pem";
        let script = format!(
            "printf '%s\\n' listen=YES listen_address=127.0.0.1 listen_port=$PORT run_as_launching_user=YES seccomp_sandbox=NO \
             isolate=NO isolate_network=NO anonymous_enable=YES anon_root=$PWD/files write_enable=YES anon_upload_enable=YES \
             anon_mkdir_write_enable=YES anon_other_write_enable=YES anon_world_readable_only=NO {} {more} > conf
             exec /usr/sbin/vsftpd conf",
            if tls { secure } else { "" }
        );
        Self::start(MAKE_CERTIFICATE, &script)
    }

    /// ProFTPD for `partner` with the password `sesame`, with TLS on offer. `more` has further lines of its configuration.
    pub fn proftpd(more: &str) -> Self {
        let setup = format!(
            "{MAKE_PLAIN_CERTIFICATE}; umask 077
             echo \"partner:$(openssl passwd -6 sesame):$(id -u):$(id -g)::$PWD/files:/bin/sh\" > users"
        );
        let lines = [
            "ModulePath $PROJECT/target/proftpd/usr/lib/proftpd\nLoadModule mod_tls.c",
            "DefaultAddress 127.0.0.1\nSocketBindTight on\nPort $PORT\nUseIPv6 off\nUseReverseDNS off",
            "User $(id -un)\nGroup $(id -gn)\nRootLogin on\nAuthOrder mod_auth_file.c\nAuthUserFile $PWD/users",
            "PidFile $PWD/pid\nScoreboardFile $PWD/scoreboard\nDelayEngine off\nDelayTable none\nWtmpLog off",
            "AllowOverwrite on\nTLSEngine on\nTLSRSACertificateFile $PWD/cert.pem\nTLSRSACertificateKeyFile $PWD/key.pem",
            more,
        ];
        let run = "exec $PROJECT/target/proftpd/usr/sbin/proftpd -n -c $PWD/conf";
        Self::start(&setup, &format!("echo \"{}\" > conf; {run}", lines.join("\n")))
    }

    pub fn https() -> Self {
        Self::start(
            MAKE_CERTIFICATE,
            "cd files; exec $PROJECT/target/python/bin/python $PROJECT/tests/servers/web_folder.py $PORT ../cert.pem ../key.pem",
        )
    }

    /// aiosmtpd, in the `mode` starttls, implicit or plain.
    pub fn smtp(mode: &str) -> Self {
        let script = format!("exec $PROJECT/target/python/bin/python $PROJECT/tests/servers/mail.py $PORT {mode}");
        Self::start(MAKE_CERTIFICATE, &script)
    }

    pub fn chat_hook() -> Self {
        Self::start("", "exec $PROJECT/target/python/bin/python $PROJECT/tests/servers/chat_hook.py $PORT")
    }

    /// What a mail server or a chat hook has received, in order.
    pub fn received(&self) -> Vec<serde_json::Value> {
        let read = |name: &String| serde_json::from_slice(&self.read(&format!("files/{name}")).unwrap()).unwrap();
        self.names("").iter().map(read).collect()
    }

    /// moto, which `scripts/test` installs.
    pub fn s3() -> Self {
        Self::start("", "exec $PROJECT/target/python/bin/moto_server -H 127.0.0.1 -p $PORT")
    }

    pub fn quirky_s3() -> Self {
        let script =
            "exec $PROJECT/target/python/bin/python $PROJECT/tests/servers/quirky_s3.py $PORT cert.pem key.pem";
        Self::start(MAKE_PLAIN_CERTIFICATE, script)
    }

    /// ActiveMQ Artemis, which `scripts/test` installs, and the URL that drives the JMS client beside it.
    pub fn artemis() -> (Self, String) {
        let control = free_port();
        let script = format!(
            "exec java -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx512m -cp \"$PROJECT/target/jms/*\" \
             $PROJECT/tests/servers/jms/Broker.java $PORT {control}"
        );
        (Self::start("", &script), format!("http://127.0.0.1:{control}"))
    }

    pub fn rabbitmq() -> Self {
        let (mapper, nodes) = (free_port(), free_port());
        let script = format!(
            "export HOME=$PWD ERL_EPMD_ADDRESS=127.0.0.1 ERL_EPMD_PORT={mapper} RABBITMQ_DIST_PORT={nodes} RABBITMQ_NODENAME=test@localhost \
             RABBITMQ_NODE_IP_ADDRESS=127.0.0.1 RABBITMQ_NODE_PORT=$PORT RABBITMQ_MNESIA_BASE=$PWD/data RABBITMQ_LOG_BASE=$PWD/logs \
             RABBITMQ_ENABLED_PLUGINS_FILE=$PWD/plugins RABBITMQ_CONFIG_FILE=$PWD/none RABBITMQ_CONF_ENV_FILE=$PWD/none \
             RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS='-kernel inet_dist_use_interface {{127,0,0,1}}'
             epmd & sleep 0.2; exec /usr/lib/rabbitmq/bin/rabbitmq-server"
        );
        Self::start("echo '[rabbitmq_amqp1_0].' > plugins", &script)
    }

    /// In front of a home's private Postgres. Each database is named after its `pool_mode`. It offers TLS as `db.example`.
    pub fn pgbouncer(postgres: &Path) -> Self {
        let script = format!(
            r#"folder={postgres:?}
            exec 9< $folder
            printf '%s\n' '[databases]' \
                "session = host=/proc/self/fd/9 dbname=pooled pool_mode=session pool_size=50" \
                "transaction = host=/proc/self/fd/9 dbname=pooled pool_mode=transaction" \
                '[pgbouncer]' listen_addr=127.0.0.1 listen_port=$PORT unix_socket_dir= auth_type=trust auth_file=users \
                client_tls_sslmode=allow client_tls_cert_file=cert.pem client_tls_key_file=key.pem > conf
            owner=$(stat -c %U $folder)
            exec /usr/sbin/pgbouncer $([ $EUID = 0 ] && echo -u $owner) conf"#
        );
        let certificate = MAKE_CERTIFICATE.replace("IP:127.0.0.1", "DNS:db.example");
        Self::start(&format!(r#"{certificate}; chmod 644 key.pem; echo '"eaglegate" ""' > users"#), &script)
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    /// Of one of its SSH keys, such as `host_ed25519`.
    pub fn fingerprint(&self, key: &str) -> String {
        let listed = shell(self.folder.path(), &format!("ssh-keygen -lf {key}.pub | cut -d' ' -f2"));
        String::from_utf8(listed).unwrap().trim().into()
    }

    pub fn read(&self, relative: &str) -> Option<Vec<u8>> {
        fs::read(self.path(relative)).ok()
    }

    /// All that is in one of its folders, hidden files too.
    pub fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path("files").join(folder)).into_iter().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap()
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = killpg(Pid::from_raw(process.id() as i32), Signal::SIGKILL);
            _ = process.wait();
        }
    }

    pub fn resume(&mut self) {
        let log = fs::File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-c", &self.script]).current_dir(self.folder.path()).process_group(0).stdin(Stdio::null());
        bash.env("PORT", self.port.to_string()).env("PROJECT", env!("CARGO_MANIFEST_DIR"));
        self.process = Some(bash.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
        let deadline = Instant::now() + Duration::from_secs(120);
        while TcpStream::connect(self.address()).is_err() {
            let is_alive = self.process.as_mut().unwrap().try_wait().unwrap().is_none();
            assert!(is_alive && Instant::now() < deadline, "{} did not start: {}", self.script, self.log());
            std::thread::sleep(Duration::from_millis(25));
        }
    }
}

impl Drop for Partner {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A GnuPG home.
pub struct Gpg(TempDir);

impl Gpg {
    /// With the key `Acme <files@acme.example>`, exported as `acme.asc`.
    pub fn new() -> Self {
        let gpg = Self(TempDir::new().unwrap());
        gpg.run("$G --quick-gen-key 'Acme <files@acme.example>' future-default default never; $G --export --armor Acme > acme.asc");
        gpg
    }

    /// `$G` is gpg without questions.
    #[track_caller]
    pub fn run(&self, script: &str) -> Vec<u8> {
        shell(
            self.0.path(),
            &format!("G='gpg --batch --yes -q --pinentry-mode loopback --passphrase-file /dev/null'; {script}"),
        )
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    /// Reads a delivered file as its name says.
    #[track_caller]
    pub fn open(&self, name: &str, content: &[u8]) -> Vec<u8> {
        fs::write(self.path("delivered"), content).unwrap();
        self.run(&format!("$G --decrypt delivered | {}", if name.contains(".gz") { "gunzip" } else { "cat" }))
    }
}

impl Drop for Gpg {
    fn drop(&mut self) {
        self.run("gpgconf --kill all");
    }
}

impl Gpg {
    /// Also has our own key, `Fund <ops@fund.example>`, whose secret part is exported as `fund.asc`.
    pub fn with_our_key() -> Self {
        let gpg = Self::new();
        gpg.run(
            "$G --quick-gen-key 'Fund <ops@fund.example>' future-default default never
             $G --export-secret-keys --armor Fund > fund.asc",
        );
        gpg
    }

    /// Passes `content` through gpg with these options.
    #[track_caller]
    pub fn seal(&self, options: &str, content: impl AsRef<[u8]>) -> Vec<u8> {
        fs::write(self.path("plain"), content).unwrap();
        self.run(&format!("$G {options} < plain"))
    }
}
