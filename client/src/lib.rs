//! Call other agents over A2A on behalf of an end user.
