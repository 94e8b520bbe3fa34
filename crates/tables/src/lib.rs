//! The one reader and writer of tables.
