//! The SQLite and PostgreSQL stores of offpeak
