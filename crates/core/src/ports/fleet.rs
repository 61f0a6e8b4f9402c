//! The rows of hosts and of their shared rules.

use jiff::Timestamp;

use crate::model::error::CoreResult;
use crate::model::error::StoreResult;
use crate::model::fleet::Agreement;
use crate::model::fleet::Host;
use crate::model::fleet::Subject;
use crate::model::fleet::Terms;
use crate::model::input::InputError;
use crate::model::name::HostName;
use crate::model::process::ProcessId;
use crate::ports::locks::Lock;
use crate::ports::locks::Locks;

/// The rows that these rules read and write.
pub trait Fleet: Locks {
    /// Whether other hosts may use this store. If not, it stores no rules and no heartbeats.
    fn is_shared(&self) -> bool;
    fn is_read_only(&self) -> bool;

    fn agreement(&mut self, subject: &Subject) -> StoreResult<Option<Agreement>>;
    fn agreements(&mut self) -> StoreResult<Vec<(Subject, Agreement)>>;
    fn put_agreement(&mut self, subject: &Subject, agreement: &Agreement) -> StoreResult<()>;

    /// The hosts that have sent a heartbeat, by name.
    fn hosts(&mut self) -> StoreResult<Vec<Host>>;
    /// Records a heartbeat of `process`, under the host's name and as its installation.
    fn put_host(
        &mut self,
        name: &HostName,
        process: &ProcessId,
        heard_at: Timestamp,
    ) -> StoreResult<()>;

    fn delete_installations_silent_since(&mut self, instant: Timestamp) -> StoreResult<()>;
    fn delete_hosts_silent_since(&mut self, instant: Timestamp) -> StoreResult<()>;
}

/// How a host's terms compare with the store's.
#[derive(Clone, Debug, PartialEq)]
pub enum Standing {
    Agreed,
    /// The store has none yet.
    First,
    Disputed(InputError),
}

impl Standing {
    pub(crate) fn of(subject: &Subject, own: &Terms, agreed: Option<&Agreement>) -> Self {
        let Some(agreed) = agreed else { return Self::First };
        if agreed.terms == *own {
            return Self::Agreed;
        }
        let by = agreed.applied_by.as_ref().map(|host| format!(", as {host} applied it"));
        let (kept, by) = (&agreed.terms, by.unwrap_or_default());
        let message = format!("{subject} is {own} here, but {kept} in the database{by}");
        let flag = match own {
            Terms::Seats(size) => format!(" --pool {}={size}", subject.name()),
            Terms::Rules(_) => String::new(),
        };
        Self::Disputed(InputError::new(message).with_hint(format!(
            "make this host agree, or run `offpeak apply{flag}` here to change it for every host"
        )))
    }

    /// The caller holds the subject's lock.
    pub fn read(tx: &mut dyn Fleet, subject: &Subject, own: &Terms) -> StoreResult<Self> {
        Ok(match tx.is_shared() {
            true => Self::of(subject, own, tx.agreement(subject)?.as_ref()),
            false => Self::Agreed,
        })
    }

    /// Refuses terms that are disputed, and keeps those that are the first.
    pub fn require(&self, tx: &mut dyn Fleet, subject: &Subject, own: Terms) -> CoreResult<()> {
        match self {
            Self::Disputed(error) => return Err(error.clone().into()),
            Self::First if !tx.is_read_only() => {
                let since = tx.lock(&[subject.lock()])?;
                tx.put_agreement(subject, &Agreement { terms: own, since, applied_by: None })?;
            }
            Self::First | Self::Agreed => {}
        }
        Ok(())
    }
}

impl Subject {
    pub(crate) fn lock(&self) -> Lock {
        match self {
            Self::Pool(name) => Lock::Pool(name.clone()),
            Self::Quota(name) => Lock::Quota(name.clone()),
        }
    }
}
