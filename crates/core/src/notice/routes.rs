//! The rows that the rules for notices read and write.

use crate::model::notice::Route;
use crate::ports::transaction::Transaction;

impl Route {
    /// The routes of the jobs file in force.
    pub fn all(txn: &Transaction<'_>) -> Vec<Self> {
        let (me, audience) = (txn.me(), &txn.policy.audience);
        let route = |channel: &String| Self {
            sender: match me.shares_store {
                true => format!("{}:{}", me.host, audience.file),
                false => audience.file.clone(),
            },
            channel: channel.clone(),
        };
        audience.channels.iter().map(route).collect()
    }

    pub(super) fn is_of_this_host(&self, txn: &Transaction<'_>) -> bool {
        !txn.me().shares_store || self.sender.starts_with(&format!("{}:", txn.me().host))
    }
}
