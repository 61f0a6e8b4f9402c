//! Tries each destination that a job `needs`, once, as that job would reach it.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;

use offpeak_core::model::job::Job;
use offpeak_core::model::name::JobName;
use offpeak_core::model::target::Target;
use offpeak_core::network::{Miss, Stage};

use super::{Check, DoctorFinding};
use crate::runtime::child::Prepared;
use crate::runtime::probe::Network;

/// The most probes that are under way at a time.
const AT_ONCE: usize = 32;

/// The variables that decide a route and the trusted certificates.
type Route = Vec<(OsString, OsString)>;

#[derive(Default)]
pub struct Destinations(BTreeMap<Route, HashMap<Target, Vec<JobName>>>);

impl Destinations {
    pub fn add(&mut self, job: &Job, prepared: &Prepared) {
        let matters = |name: &OsString| {
            let name = name.to_string_lossy().to_uppercase();
            name.ends_with("_PROXY") || name.starts_with("SSL_CERT_")
        };
        for target in &job.needs {
            let variables = prepared.variables().filter(|(name, _)| matters(name));
            let route = variables.map(|(name, value)| (name.clone(), value.clone())).collect();
            let needers = self.0.entry(route).or_default().entry(target.clone()).or_default();
            needers.push(job.name.clone());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn probe(&self) -> Vec<DoctorFinding> {
        let mut findings = Vec::new();
        for (route, needers) in &self.0 {
            let network = Network::with_env(route.iter().map(|(name, value)| (name, value)));
            let targets: Vec<Target> = needers.keys().cloned().collect();
            for found in targets.chunks(AT_ONCE).flat_map(|targets| network.once(targets)) {
                findings.extend(found.miss().map(|miss| DoctorFinding {
                    jobs: needers[&found.target].clone(),
                    ..Check::Network.error("unreachable", found.to_string(), fix(miss))
                }));
            }
        }
        findings
    }
}

fn fix(miss: &Miss) -> &'static str {
    match miss.stage {
        Stage::Dns => "check the name in `needs`, the network, and any VPN that it is behind",
        Stage::Connect if cfg!(target_os = "macos") => {
            "check that it is up, its port, and any proxy; for a host at home, allow offpeak \
             under Local Network in System Settings"
        }
        Stage::Connect => "check that it is up, its port, and any firewall or proxy on the way",
        Stage::Tls => {
            "for a private authority, set SSL_CERT_FILE in the job's `env`; else check the clock"
        }
        Stage::Reply => {
            "sign in to any captive portal; if it does not speak HTTP, write it as tcp://"
        }
    }
}
