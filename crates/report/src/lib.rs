//! Figures and the HTML report, from a results folder alone.
