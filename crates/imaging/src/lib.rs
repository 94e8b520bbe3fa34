//! NIfTI files, masks, atlases, BOLD cleaning and per-subject measures.
