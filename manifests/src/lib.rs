//! Read Omnia's resources from files or a cluster, as plain data.
