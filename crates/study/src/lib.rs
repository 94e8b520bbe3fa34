//! The driver of a study, what each task computes, and what may leave a site.
