//! The options that every command takes.

use std::path::PathBuf;

use offpeak_core::model::zone::Zone;

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Globals {
    /// The jobs file [default: ~/.config/offpeak/offpeak.toml]
    #[arg(
        long,
        global = true,
        env = "OFFPEAK_CONFIG",
        hide_env_values = true,
        value_name = "FILE"
    )]
    pub config: Option<PathBuf>,

    /// Where the store and the logs are kept [default: ~/.local/state/offpeak]
    #[arg(
        long,
        global = true,
        env = "OFFPEAK_STATE_DIR",
        hide_env_values = true,
        value_name = "DIR"
    )]
    pub state_dir: Option<PathBuf>,

    /// A PostgreSQL database that several hosts share
    #[arg(
        long,
        global = true,
        env = "OFFPEAK_DATABASE",
        hide_env_values = true,
        value_name = "URL"
    )]
    pub database: Option<String>,

    /// More quotas, from a JSON file of your own
    #[arg(
        long,
        global = true,
        env = "OFFPEAK_QUOTA_FILE",
        hide_env_values = true,
        value_name = "FILE"
    )]
    pub quota_file: Option<PathBuf>,

    /// The time zone, such as Asia/Tokyo [default: the jobs file's, else the host's]
    #[arg(
        long,
        global = true,
        env = "OFFPEAK_TIMEZONE",
        hide_env_values = true,
        value_name = "ZONE"
    )]
    pub timezone: Option<Zone>,

    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}
