//! From an agent's updates to one reply.

use std::collections::HashMap;

use procura_a2a::{Artifact, MAX_ID_LENGTH, TaskState, Update, UpdateKind};

use crate::Failure;
use crate::conversations::RemoteIds;
use crate::transport::MAX_REPLY;

/// What an artifact costs beyond its text, so that a flood of empty ones also meets the limit.
const ARTIFACT_OVERHEAD: usize = 64;

/// An agent's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    text: String,
    needs_input: bool,
}

impl Reply {
    /// The task's artifacts, a line apart, or with none the agent's last message.
    /// Where the agent [needs input](Self::needs_input), its question comes last.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// [`Self::text`], owned.
    pub fn into_text(self) -> String {
        self.text
    }

    /// Whether the task waits for the conversation's next call.
    pub fn needs_input(&self) -> bool {
        self.needs_input
    }
}

/// Passes text on as it arrives, with a line break between pieces that do not continue each other.
struct Output<'a> {
    sink: &'a mut (dyn FnMut(&str) + Send),
    last_piece: Option<usize>,
}

impl Output<'_> {
    fn write(&mut self, piece: usize, text: &str) {
        if text.is_empty() {
            return;
        }
        if self
            .last_piece
            .replace(piece)
            .is_some_and(|last| last != piece)
        {
            (self.sink)("\n");
        }
        (self.sink)(text);
    }
}

/// What is known of one call so far.
pub(crate) struct Progress<'a> {
    output: Output<'a>,
    ids: RemoteIds,
    /// Absent until the agent says anything.
    state: Option<TaskState>,
    /// Whether the message answered a task's question.
    resumes_task: bool,
    finished: bool,
    message: Option<String>,
    artifacts: Vec<String>,
    positions: HashMap<String, usize>,
    size: usize,
}

impl<'a> Progress<'a> {
    pub(crate) fn new(sent: &RemoteIds, sink: &'a mut (dyn FnMut(&str) + Send)) -> Self {
        Self {
            output: Output {
                sink,
                last_piece: None,
            },
            ids: RemoteIds {
                context: sent.context.clone(),
                task: None,
            },
            state: None,
            resumes_task: sent.task.is_some(),
            finished: false,
            message: None,
            artifacts: Vec::new(),
            positions: HashMap::new(),
            size: 0,
        }
    }

    pub(crate) fn has_begun(&self) -> bool {
        self.state.is_some()
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.finished
    }

    pub(crate) fn task_id(&self) -> Option<&str> {
        self.ids.task.as_deref()
    }

    /// Takes in an event of a stream, after which more may come.
    pub(crate) fn apply_event(&mut self, event: Update) -> Result<(), Failure> {
        // A resumed task's stream may open with the task as it stood, still asking its question.
        let is_recap = self.resumes_task && !self.has_begun() && event.kind == UpdateKind::Task;
        self.apply(event)?;
        if is_recap && self.state.is_some_and(TaskState::is_interrupted) {
            (self.finished, self.message) = (false, None);
        }
        Ok(())
    }

    pub(crate) fn apply(&mut self, update: Update) -> Result<(), Failure> {
        if [&update.context_id, &update.task_id]
            .into_iter()
            .flatten()
            .any(|id| id.len() > MAX_ID_LENGTH)
        {
            return Err(Failure::Malformed(format!(
                "an id is over {MAX_ID_LENGTH} bytes long"
            )));
        }
        let state = match (update.kind, self.state) {
            (UpdateKind::Message, None) => TaskState::Completed,
            (_, before) => update
                .state
                .or(before.filter(|state| !state.is_interrupted()))
                .unwrap_or(TaskState::Working),
        };
        self.state = Some(state);
        self.finished = state.is_terminal() || state.is_interrupted();
        self.ids.context = update.context_id.or(self.ids.context.take());
        self.ids.task = self.ids.task.take().or(update.task_id);
        self.message = update
            .message
            .or(update.last_agent_message)
            .or(self.message.take());

        for (index, mut artifact) in update.artifacts.into_iter().enumerate() {
            if artifact.id.is_empty() {
                // A task lists those without an id in the order in which their events came.
                let next = self
                    .artifacts
                    .len()
                    .saturating_sub(usize::from(update.append));
                let position = if update.kind == UpdateKind::Task {
                    index
                } else {
                    next
                };
                artifact.id = format!("\0{position}");
            }
            self.add(artifact, update.append)?;
        }
        Ok(())
    }

    fn add(&mut self, Artifact { id, text, .. }: Artifact, append: bool) -> Result<(), Failure> {
        let position = *self.positions.entry(id).or_insert_with_key(|id| {
            self.size += id.len() + ARTIFACT_OVERHEAD;
            self.artifacts.push(String::new());
            self.artifacts.len() - 1
        });
        let known = &mut self.artifacts[position];
        let new = match text.strip_prefix(known.as_str()) {
            _ if append => &text,
            Some(rest) => rest,
            None => {
                // What was passed on cannot be taken back, so the new version gets its own line.
                self.size -= known.len();
                known.clear();
                self.output.last_piece = Some(usize::MAX);
                &text
            }
        };
        self.size += new.len();
        if self.size > MAX_REPLY {
            return Err(Failure::TooLarge(MAX_REPLY));
        }
        known.push_str(new);
        self.output.write(position, new);
        Ok(())
    }

    /// The reply, and the ids that the conversation's next message must name.
    pub(crate) fn finish(mut self) -> Result<(Reply, RemoteIds), Failure> {
        let state = self.state.unwrap_or(TaskState::Unknown);
        let needs_input = state.is_interrupted();
        let message = self.message.unwrap_or_default();
        if !needs_input && state != TaskState::Completed {
            return Err(Failure::Task { state, message });
        }

        let end = self.artifacts.len();
        let mut pieces = self.artifacts;
        pieces.retain(|text| !text.is_empty());
        if !message.is_empty() && (needs_input || pieces.is_empty()) {
            self.output.write(end, &message);
            pieces.push(message);
        }
        self.ids.task.take_if(|_| !needs_input);
        Ok((
            Reply {
                text: pieces.join("\n"),
                needs_input,
            },
            self.ids,
        ))
    }
}
