//! SQLite's answers since the store last changed. A daemon that waits repeats the same queries.

use std::collections::{BTreeMap, VecDeque};

use offpeak_core::model::error::StoreResult;
use offpeak_store::{Driver, FromValue, Row, Value};

/// Of one statement. Those that take the time of day are never asked again.
const MOST_KEPT: usize = 12;

struct Answer {
    params: Vec<Value<'static>>,
    rows: Vec<Vec<Value<'static>>>,
}

/// Statements are keyed by length first, because many begin with the same long list of columns.
#[derive(Default)]
pub struct Answers(BTreeMap<usize, Vec<(String, VecDeque<Answer>)>>);

fn owned(values: &[Value<'_>]) -> Vec<Value<'static>> {
    values.iter().map(|value| Value::from_value(value).expect("any value is one")).collect()
}

impl Answers {
    pub fn forget(&mut self) {
        self.0.values_mut().flatten().for_each(|(_, answers)| answers.clear());
    }

    /// Runs a `SELECT`, unless its answer is known.
    pub fn select(
        &mut self,
        sqlite: &mut dyn Driver,
        sql: &str,
        params: &[Value<'_>],
    ) -> StoreResult<impl Iterator<Item = Row<'_>>> {
        let statements = self.0.entry(sql.len()).or_default();
        let place = statements.iter().position(|(known, _)| known == sql).unwrap_or_else(|| {
            statements.push((sql.into(), VecDeque::new()));
            statements.len() - 1
        });
        let answers = &mut statements[place].1;
        let known = answers.iter().position(|answer| answer.params == params);
        if known.is_none() {
            let mut rows = Vec::new();
            sqlite.query(sql, params, &mut |row| {
                rows.push(owned(row.rest()));
                Ok(())
            })?;
            answers.truncate(MOST_KEPT - 1);
            answers.push_front(Answer { params: owned(params), rows });
        }
        Ok(answers[known.unwrap_or(0)].rows.iter().map(|row| Row::new(row)))
    }
}
