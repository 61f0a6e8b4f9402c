//! A real PostgreSQL and PgBouncer in a temporary directory, and a proxy that fails on request.

mod proxy;

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, geteuid, kill_process};

pub use proxy::{Cut, Proxy};

/// The password of the user `app`, who owns the database `app` and has no other rights.
pub const PASSWORD: &str = "hunter2-xyzzy";
const NOBODY: u32 = 65_534;

pub fn url_at(port: u16) -> String {
    format!("postgres://app:{PASSWORD}@127.0.0.1:{port}/app")
}

/// Debian keeps the server's programs off the `PATH`.
fn find(program: &str) -> PathBuf {
    let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let mut places: Vec<_> = versions.map(|version| version.path().join("bin")).collect();
    places.sort();
    places.insert(0, "/usr/sbin".into());
    places.iter().map(|dir| dir.join(program)).rfind(|path| path.exists()).unwrap_or(program.into())
}

/// Below the range from which systems hand out ports, so that it stays free over a restart.
fn free_port() -> u16 {
    let ports = std::iter::repeat_with(|| fastrand::u16(10_000..32_000));
    ports.take(1000).find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}

/// A directory whose programs run as `nobody` when the tests run as root, which both servers refuse.
struct ServerDir(tempfile::TempDir);

impl ServerDir {
    fn new() -> Self {
        let home = Self(tempfile::Builder::new().prefix("offpeak-pg-").tempdir_in("/tmp").unwrap());
        Self::give_to_nobody(home.0.path());
        home
    }

    fn give_to_nobody(path: &Path) {
        if geteuid().is_root() {
            chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }

    fn write(&self, name: &str, text: &str) {
        let path = self.0.path().join(name);
        fs::write(&path, text).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        Self::give_to_nobody(&path);
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(find(program));
        command.current_dir(self.0.path()).stdin(Stdio::null());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn start(&self, command: &mut Command, is_ready: impl Fn() -> bool) -> Child {
        let path = self.0.path().join("log");
        let log = File::options().create(true).append(true).open(&path).unwrap();
        let spawned = command.stdout(Stdio::null()).stderr(log).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("{command:?}: {error}"));
        while !is_ready() {
            assert!(child.try_wait().unwrap().is_none(), "{}", fs::read_to_string(&path).unwrap());
            std::thread::sleep(Duration::from_millis(50));
        }
        child
    }
}

fn output(command: &mut Command) -> Result<String, String> {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

pub struct Server {
    home: ServerDir,
    pub port: u16,
    process: Option<Child>,
}

impl Server {
    pub fn start() -> Self {
        Self::with_files(&[])
    }

    /// `files` go into the data directory; `postgresql.auto.conf` is the one for settings.
    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let home = ServerDir::new();
        output(home.command("initdb").args([
            "--pgdata=data",
            "--username=admin",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
            "--auth-local=trust",
            "--auth-host=scram-sha-256",
        ]))
        .unwrap();
        files.iter().for_each(|(name, text)| home.write(&format!("data/{name}"), text));
        let mut server = Self { home, port: free_port(), process: None };
        server.start_again();
        server.sql_in("postgres", &format!("CREATE USER app PASSWORD '{PASSWORD}'")).unwrap();
        // Its order of text is not SQLite's, as on most real servers.
        let create = "CREATE DATABASE app OWNER app TEMPLATE template0";
        server
            .sql_in("postgres", &format!("{create} LOCALE_PROVIDER icu ICU_LOCALE 'en-US'"))
            .or_else(|_| server.sql_in("postgres", create))
            .unwrap();
        server
    }

    pub fn start_again(&mut self) {
        let mut command = self.home.command("postgres");
        // No test cuts the power, so none needs the disk to be synced.
        command.args(["-D", "data", "-F", "-h", "127.0.0.1", "-p", &self.port.to_string()]);
        command.arg("-k").arg(self.socket_dir());
        let is_ready = || self.sql_in("postgres", "SELECT 1").is_ok();
        self.process = Some(self.home.start(&mut command, is_ready));
    }

    /// As a crash does: with no checkpoint, and no orderly close of its connections.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = kill_process(Pid::from_child(&process), Signal::QUIT);
            let _ = process.wait();
        }
    }

    pub fn url(&self) -> String {
        url_at(self.port)
    }

    pub fn socket_dir(&self) -> &Path {
        self.home.0.path()
    }

    fn psql(&self, database: &str) -> Command {
        let mut psql = self.home.command("psql");
        psql.args(["-XAtq", "-U", "admin", "-d", database, "-p", &self.port.to_string(), "-h"]);
        psql.arg(self.socket_dir());
        psql
    }

    fn sql_in(&self, database: &str, sql: &str) -> Result<String, String> {
        output(self.psql(database).args(["-c", sql]))
    }

    /// What `sql` prints when the superuser runs it in the database `app`.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        self.sql_in("app", sql).unwrap()
    }

    /// A PgBouncer in transaction mode, with far fewer sessions than clients.
    pub fn pooler(&self) -> Pooler {
        let (home, port) = (ServerDir::new(), free_port());
        home.write("users.txt", &format!("\"app\" \"{PASSWORD}\"\n"));
        let settings = format!(
            "[databases]\napp = host=127.0.0.1 port={}\n[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = md5\nauth_file = users.txt\n\
             pool_mode = transaction\ndefault_pool_size = 5\nmax_client_conn = 200\n\
             server_round_robin = 1\n",
            self.port
        );
        home.write("pgbouncer.ini", &settings);
        let is_ready = || TcpStream::connect(("127.0.0.1", port)).is_ok();
        let process = home.start(home.command("pgbouncer").arg("pgbouncer.ini"), is_ready);
        Pooler { _home: home, port, process }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}

pub struct Pooler {
    _home: ServerDir,
    pub port: u16,
    process: Child,
}

impl Pooler {
    pub fn url(&self) -> String {
        url_at(self.port)
    }
}

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
