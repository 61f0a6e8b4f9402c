//! Checks the `after` of every job against the others.

use offpeak_core::model::input::InputError;
use offpeak_core::model::job::Job;
use offpeak_core::model::links::{self, Links};
use offpeak_core::model::name::JobName;

use super::problem::Problem;
use super::reader::Reader;
use super::value::{self, Name, Node};

/// The daemon's saved copy repeats a join's list for each job in it.
const MAX_JOINED: usize = 20_000;

/// Where a job's name and its `after` are in the file.
pub struct Place<'n, 'a> {
    pub name: &'n Name<'a>,
    pub after: Option<&'n Node<'a>>,
}

impl Place<'_, '_> {
    /// An error at the entry of `after` that names `leader`.
    fn problem(&self, leader: &JobName, error: InputError) -> Problem {
        let names_it = |item: &&Node| value::parsed::<JobName>(item).is_ok_and(|it| it == *leader);
        let item = self.after.and_then(|after| value::items(after).iter().find(names_it));
        Problem::new(item.map_or(self.name.span(), Node::span), error)
    }
}

/// Fills in `followers`, and refuses an `after` that names no job or leads back to itself. `jobs`
/// is in name order.
pub fn link(jobs: &mut [Job], places: &[Place], reader: &mut Reader) {
    let mut joined = 0;
    for (job, place) in jobs.iter().zip(places) {
        joined += if job.after.is_join() { job.after.len() } else { 0 };
        if joined > MAX_JOINED {
            let error = InputError::new("the lists of `after` hold more than 20,000 names in all")
                .with_hint("let one job wait for the list, and the others follow that job");
            return reader.problems.push(place.problem(&job.after[0], error));
        }
        let is_unknown = |name: &&JobName| jobs.binary_search_by(|it| it.name.cmp(name)).is_err();
        for leader in job.after.iter().filter(is_unknown) {
            let names = jobs.iter().map(|job| job.name.as_str());
            let error = reader.unknown("job", leader.as_str(), names, "name a job of this file");
            reader.problems.push(place.problem(leader, error).reference());
        }
    }
    for cycle in cycles(&links::link(jobs)) {
        let mut names: Vec<&str> = cycle.iter().map(|job| &**places[*job].name.get_ref()).collect();
        if names.len() > 6 {
            names.splice(5.., ["…"]);
        }
        let message =
            format!("`after` makes a cycle: {} after {}", names.join(" after "), names[0]);
        let hint = "take one of these out of `after`, or give one of them a schedule instead";
        let leader = &jobs[cycle[1 % cycle.len()]].name;
        reader
            .problems
            .push(places[cycle[0]].problem(leader, InputError::new(message).with_hint(hint)));
    }
}

/// Some cycles, if there are any. In each, a job follows the next, and the last follows the first.
fn cycles(links: &Links) -> Vec<Vec<usize>> {
    let mut can_run = vec![false; links.leaders.len()];
    links.in_order().into_iter().for_each(|job| can_run[job] = true);
    // A job that can never run has such a leader too, so a walk along these comes round.
    let leader = |job: &usize| links.leaders[*job].iter().copied().find(|it| !can_run[*it]);
    let (mut cycles, mut walked_from) = (Vec::new(), vec![None; can_run.len()]);
    for start in 0..can_run.len() {
        let mut next = Some(start);
        while let Some(job) = next.filter(|job| walked_from[*job].is_none()) {
            walked_from[job] = Some(start);
            next = leader(&job);
        }
        if let Some(first) = next.filter(|job| walked_from[*job] == Some(start)) {
            let rest = std::iter::successors(leader(&first), leader);
            cycles.push([first].into_iter().chain(rest.take_while(|job| *job != first)).collect());
        }
    }
    cycles
}
