//! The graph that `after` makes of a list of jobs.

use std::collections::HashMap;

use crate::model::chain::Follower;
use crate::model::job::Job;

/// Jobs are named by their index in the list. A leader that is not in the list is left out.
pub struct Links {
    pub leaders: Vec<Vec<usize>>,
    pub followers: Vec<Vec<usize>>,
}

impl Links {
    pub fn of(jobs: &[Job]) -> Self {
        let none = vec![Vec::new(); jobs.len()];
        let mut links = Self { leaders: none.clone(), followers: none };
        let indexes = std::cell::LazyCell::new(|| -> HashMap<&str, usize> {
            jobs.iter().enumerate().map(|(index, job)| (job.name.as_str(), index)).collect()
        });
        for (index, job) in jobs.iter().enumerate() {
            for &leader in job.after.iter().filter_map(|name| indexes.get(name.as_str())) {
                links.leaders[index].push(leader);
                links.followers[leader].push(index);
            }
        }
        links
    }

    /// Every job comes after its leaders. Those that are in a cycle, or follow one, are left out.
    pub fn in_order(&self) -> Vec<usize> {
        let mut awaited: Vec<usize> = self.leaders.iter().map(Vec::len).collect();
        let mut order: Vec<usize> = (0..awaited.len()).filter(|job| awaited[*job] == 0).collect();
        let mut done = 0;
        while let Some(&job) = order.get(done) {
            done += 1;
            for &follower in &self.followers[job] {
                awaited[follower] -= 1;
                if awaited[follower] == 0 {
                    order.push(follower);
                }
            }
        }
        order
    }

    /// A value for each job, made from the job's index and the values of its leaders.
    pub fn hand_down<T: Clone + Default>(&self, mut value: impl FnMut(usize, &[T]) -> T) -> Vec<T> {
        let mut values = vec![T::default(); self.leaders.len()];
        for job in self.in_order() {
            let above: Vec<T> = self.leaders[job].iter().map(|it| values[*it].clone()).collect();
            values[job] = value(job, &above);
        }
        values
    }
}

/// Fills in each job's `followers` from the others' `after`.
pub fn link(jobs: &mut [Job]) -> Links {
    let links = Links::of(jobs);
    for (leader, followers) in links.followers.iter().enumerate() {
        let follower =
            |index: &usize| Follower::new(jobs[*index].name.clone(), &jobs[*index].after);
        let followers = followers.iter().map(follower).collect();
        jobs[leader].followers = followers;
    }
    links
}
