//! Moving a job's rows to another name.

use offpeak_core::model::error::StoreResult;
use offpeak_core::model::name::JobName;
use offpeak_core::model::rename::Rename;
use offpeak_core::ports::renames::Renames;

use crate::transaction::Transaction;
use crate::value::ToValue;

/// A column that holds a job's name.
struct Column {
    table: &'static str,
    name: &'static str,
    /// If it is part of the table's key, the other columns of that key.
    key: Option<&'static [&'static str]>,
}

/// All of them but `runs.job`.
const COLUMNS: &[Column] = &[
    Column { table: "cursors", name: "job", key: Some(&[]) },
    Column { table: "pauses", name: "job", key: Some(&[]) },
    Column { table: "past_pauses", name: "job", key: Some(&["since"]) },
    Column { table: "done_marks", name: "job", key: Some(&["slot"]) },
    Column { table: "letters", name: "job", key: None },
    Column { table: "turns", name: "job", key: Some(&[]) },
    Column { table: "join_marks", name: "job", key: Some(&["leader"]) },
    Column { table: "join_marks", name: "leader", key: Some(&["job"]) },
];

const TOPICS: &[Column] = &[
    Column { table: "streaks", name: "topic", key: Some(&[]) },
    Column { table: "letters", name: "topic", key: None },
];

impl Column {
    fn replace(&self, tx: &mut Transaction<'_>, old: &str, new: &str) -> StoreResult<()> {
        let (Self { table, name, key }, params) = (self, [&old as &dyn ToValue, &new]);
        if let Some(key) = key {
            let same: String =
                key.iter().map(|it| format!(" AND moved.{it} = {table}.{it}")).collect();
            let sql = format!(
                "DELETE FROM {table} WHERE {name} = ?2
                 AND EXISTS (SELECT 1 FROM {table} AS moved WHERE moved.{name} = ?1{same})"
            );
            tx.send(&sql, &params)?;
        }
        tx.send(&format!("UPDATE {table} SET {name} = ?2 WHERE {name} = ?1"), &params)
    }
}

impl Renames for Transaction<'_> {
    fn renames(&mut self) -> StoreResult<Vec<Rename>> {
        self.query("SELECT old_name, new_name, host FROM renames ORDER BY old_name", &[], |row| {
            Ok(Rename { old: row.take()?, new: row.take()?, host: row.take()? })
        })
    }

    fn renamed_to(&mut self, old: &JobName) -> StoreResult<Option<JobName>> {
        self.query_one("SELECT new_name FROM renames WHERE old_name = ?1", &[old], |row| row.take())
    }

    fn add_rename(&mut self, Rename { old, new, host }: &Rename) -> StoreResult<()> {
        self.send("DELETE FROM renames WHERE old_name IN (?1, ?2)", &[old, new])?;
        self.send("UPDATE renames SET new_name = ?2 WHERE new_name = ?1", &[old, new])?;
        self.send("INSERT INTO renames VALUES (?1, ?2, ?3)", &[old, new, host])
    }

    fn delete_rename(&mut self, old: &JobName) -> StoreResult<()> {
        self.send("DELETE FROM renames WHERE old_name = ?1", &[old])
    }

    fn move_rows(&mut self, old: &JobName, new: &JobName) -> StoreResult<()> {
        let sql = "UPDATE runs SET job = ?2, first_name = COALESCE(first_name, job) WHERE job = ?1";
        self.send(sql, &[old, new])?;
        COLUMNS.iter().try_for_each(|column| column.replace(self, old.as_str(), new.as_str()))
    }

    fn move_topic(&mut self, old: &str, new: &str) -> StoreResult<()> {
        TOPICS.iter().try_for_each(|column| column.replace(self, old, new))
    }
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::Store;

    #[test]
    fn every_column_with_a_jobs_name_is_moved() {
        let sql = "SELECT t.name || '.' || c.name FROM sqlite_schema t, pragma_table_info(t.name) c
                   WHERE t.type = 'table'
                   AND (c.name LIKE '%job' OR c.name IN ('leader', 'follower'))";
        let mut store = Store::in_memory(Box::new(|| Timestamp::UNIX_EPOCH)).unwrap();
        let mut left: Vec<String> = store.read(|tx| tx.query(sql, &[], |row| row.take())).unwrap();
        left.retain(|found| COLUMNS.iter().all(|it| *found != format!("{}.{}", it.table, it.name)));
        assert_eq!(left, ["runs.job"]);
    }
}
