//! `offpeak retry` on the virtual machine.

use offpeak_core::model::error::CoreResult;
use offpeak_core::model::job::Job;
use offpeak_core::run::redo::{self, Attempt, Request};
use offpeak_core::run::supervisor::Options;
use offpeak_core::write_path::transact;

use crate::World;
use crate::machine::VirtualMachine;

impl World {
    /// `offpeak retry JOB`, for a job of the file. Its supervisor goes on when time next runs.
    pub fn retry_on(&self, host: usize, job: &Job, request: Request) -> CoreResult<Attempt> {
        let (machine, file) = (VirtualMachine::on(self, host, None), self.file.borrow().clone());
        let preview =
            transact(&machine, &file.policy, &[], |txn| redo::preview(txn, job, request))?;
        if preview.is_err() {
            return Ok(preview);
        }
        let options = Options { force: request.force, ..Options::default() };
        let supervisor = self.call_on(host, &job.name, options).expect("the file has the job");
        transact(&machine, &file.policy, &[], |txn| redo::here(txn, job, request, &supervisor))
    }

    /// `offpeak retry JOB --queue`
    pub fn queue_retry_on(&self, host: usize, job: &Job, request: Request) -> CoreResult<Attempt> {
        let (machine, file) = (VirtualMachine::on(self, host, None), self.file.borrow().clone());
        transact(&machine, &file.policy, &[], |txn| redo::queue(txn, job, request))
    }
}
