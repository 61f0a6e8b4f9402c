//! `offpeak queue add` on the virtual machine.

use jiff::civil::Date;
use offpeak_core::model::error::CoreResult;
use offpeak_core::model::input::InputError;
use offpeak_core::model::job::Job;
use offpeak_core::model::queue::RequestId;
use offpeak_core::run::queue::{self, Added, Addition};
use offpeak_core::write_path::transact;

use crate::World;
use crate::machine::VirtualMachine;

impl World {
    /// Queues a run on the first machine.
    pub fn queue(&self, job: &Job, addition: Addition) -> CoreResult<Added> {
        self.queue_on(0, job, addition)
    }

    /// What a run of `job` is queued with. A `job` that the file has as it is needs nothing, and
    /// follows the file's edits. Any other is kept whole.
    pub fn request_for(&self, host: usize, job: &Job) -> Option<RequestId> {
        (self.file.borrow().job(&job.name) != Some(job)).then(|| {
            let mut requests = self.requests.borrow_mut();
            requests.push((host, job.clone()));
            RequestId { day: Date::default(), random: requests.len() as u64 - 1 }
        })
    }

    pub fn queue_on(&self, host: usize, job: &Job, addition: Addition) -> CoreResult<Added> {
        let (file, request) = (self.file.borrow().clone(), self.request_for(host, job));
        let (machine, addition) =
            (VirtualMachine::on(self, host, None), Addition { request, ..addition });
        transact(&machine, &file.policy, &[], |txn| queue::add(txn, job, &addition))
    }

    pub(crate) fn queued_job(&self, host: usize, request: &RequestId) -> CoreResult<Job> {
        match self.requests.borrow().get(request.random as usize) {
            Some((owner, job)) if *owner == host => Ok(job.clone()),
            _ => Err(InputError::new(format!("this machine has no request {request}")).into()),
        }
    }
}
