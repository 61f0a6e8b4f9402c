//! A blocking wrapper round one tokio-postgres connection.
//!
//! Each connection has its own runtime, which starts no thread and runs only during a call. After
//! any error the caller must drop the connection, which also rolls back its transaction.

use std::pin::pin;

use futures_util::future::{Either, select};
use futures_util::{FutureExt, TryStreamExt};
use offpeak_core::model::error::StoreResult;
use tokio::runtime::Runtime;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error};

use super::channel::Channel;
use super::error::PgError;
use super::socket::{Limit, Socket};
use crate::value::{Row, Value};

/// The future that reads and writes the socket for a [`Client`].
pub type SocketTask = tokio_postgres::Connection<Socket, Channel>;

pub type VisitRow<'a> = dyn FnMut(&mut Row<'_>) -> StoreResult<()> + 'a;

pub struct Statement {
    sql: String,
    params: Vec<Value<'static>>,
}

impl Statement {
    pub fn new(sql: &str, params: &[Value<'_>]) -> Self {
        Self { sql: with_dollars(sql), params: params.iter().map(Value::portable).collect() }
    }
}

pub struct Connection {
    client: Client,
    executor: Executor,
}

struct Executor {
    /// `None` once the connection has ended.
    task: Option<SocketTask>,
    runtime: Runtime,
    limit: Limit,
}

impl Executor {
    /// Runs `call` together with the socket's task, within the limit.
    fn wait<T>(&mut self, call: impl Future<Output = Result<T, Error>>) -> Result<T, PgError> {
        let call_and_task = async {
            let mut call = pin!(call);
            let Some(task) = &mut self.task else { return call.await };
            let ended = match select(&mut call, task).await {
                Either::Left((result, _)) => return result,
                Either::Right((ended, _)) => ended,
            };
            // The call can still read what arrived before the end. After that it only reports
            // "closed", while the task's error has the cause.
            self.task = None;
            call.await.map_err(|error| ended.err().filter(|_| error.is_closed()).unwrap_or(error))
        };
        Ok(self.runtime.block_on(self.limit.apply(call_and_task))??)
    }
}

impl Connection {
    pub fn new(client: Client, task: SocketTask, runtime: Runtime, limit: Limit) -> Self {
        Self { client, executor: Executor { task: Some(task), runtime, limit } }
    }

    /// Runs `statements` in one round trip. It visits the rows of the last one, and returns how
    /// many rows that one read or changed. The statements are unnamed, so a pooler can pass them on.
    pub fn pipeline(
        &mut self,
        statements: &[Statement],
        visit: &mut VisitRow<'_>,
    ) -> Result<u64, PgError> {
        let mut replies = Vec::new();
        for Statement { sql, params } in statements {
            let mut reply = Box::pin(self.client.query_typed_raw(sql, params.iter().map(typed)));
            // The first poll encodes and queues the statement. If that fails, nothing has been
            // sent yet, so no later COMMIT can apply the rest without it.
            if let Some(Err(error)) = reply.as_mut().now_or_never() {
                return Err(error.into());
            }
            replies.push(reply);
        }
        let mut count = 0;
        for (index, reply) in replies.into_iter().enumerate() {
            let mut rows = pin!(self.executor.wait(reply)?);
            // `visit` runs outside the runtime and the limit: it may be slow, or use another store.
            while let Some(row) = self.executor.wait(rows.try_next())? {
                if index + 1 == statements.len() {
                    visit(&mut Row::new(&columns(&row)?)).map_err(PgError::Store)?;
                }
            }
            count = rows.rows_affected().unwrap_or(0);
        }
        Ok(count)
    }

    /// Runs several statements that have no parameters.
    pub fn script(&mut self, sql: &str) -> Result<(), PgError> {
        self.executor.wait(self.client.batch_execute(sql))
    }

    /// Sends `Terminate`, so that the server logs no lost client. It never waits.
    pub fn close(self) {
        let Self { client, executor } = self;
        drop(client);
        let _context = executor.runtime.enter();
        executor.task.and_then(FutureExt::now_or_never);
    }
}

/// The server infers the type of a null.
fn typed<'a>(param: &'a Value<'_>) -> (&'a dyn ToSql, Type) {
    match param {
        Value::Null => (&None::<&str>, Type::UNKNOWN),
        Value::Int(number) => (number, Type::INT8),
        Value::Text(text) => (text, Type::TEXT),
    }
}

/// A `numeric`, such as `SUM` returns, is an error: the query must cast it to `BIGINT`.
fn columns(row: &tokio_postgres::Row) -> Result<Vec<Value<'_>>, PgError> {
    let read = |index: usize| -> Result<_, Error> {
        Ok(match *row.columns()[index].type_() {
            Type::INT8 => row.try_get::<_, Option<i64>>(index)?.map(Value::Int),
            Type::INT4 => row.try_get::<_, Option<i32>>(index)?.map(|it| Value::Int(it.into())),
            Type::BOOL => row.try_get::<_, Option<bool>>(index)?.map(|it| Value::Int(it.into())),
            _ => row.try_get::<_, Option<&str>>(index)?.map(|text| Value::Text(text.into())),
        })
    };
    let values = (0..row.len()).map(|index| Ok(read(index)?.unwrap_or(Value::Null)));
    values.collect::<Result<_, Error>>().map_err(|error| {
        PgError::refused(error.to_string(), "a column is neither BIGINT nor TEXT: check the schema")
    })
}

/// Rewrites `?1` as `$1`, except inside quotes.
fn with_dollars(sql: &str) -> String {
    let mut is_quoted = false;
    let swap = |letter| {
        is_quoted ^= letter == '\'';
        if letter == '?' && !is_quoted { '$' } else { letter }
    };
    sql.chars().map(swap).collect()
}
