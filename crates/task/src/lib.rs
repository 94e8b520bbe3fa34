//! Content-addressed tasks, and the traits that plan and execute them.
