//! Scheduler, coordinator, worker, identities and the Slurm launcher.
