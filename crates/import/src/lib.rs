//! Reads, audits and spreads crontabs, launchd plists and systemd timers
