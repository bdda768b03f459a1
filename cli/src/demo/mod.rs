//! The servers and the calls of `procura demo`.

mod agent;
mod calls;
mod outcome;
mod report;
mod scenes;
mod stage;

pub(crate) use calls::send_message;
pub(crate) use scenes::play;
pub(crate) use stage::Stage;
