//! One message to an agent, followed to the end of its task.

use std::time::Duration;

use http::StatusCode;
use procura_a2a::{
    Interface, Message, ReplyError, SseDecoder, SseFrame, TaskState, Update, is_event_stream,
};
use reqwest::Response;

use crate::conversations::RemoteIds;
use crate::outbound::Permit;
use crate::progress::Progress;
use crate::transport::{MAX_REPLY, read_body, redacted, refusal};
use crate::{Failure, Reply};

const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_secs(2);

pub(crate) struct Call<'a> {
    pub(crate) permit: Permit<'a>,
    pub(crate) interface: Interface,
    pub(crate) streaming: bool,
    pub(crate) skill: Option<&'a str>,
    pub(crate) query: &'a str,
}

impl Call<'_> {
    pub(crate) async fn run(
        &self,
        mut ids: RemoteIds,
        sink: &mut (dyn FnMut(&str) + Send),
    ) -> Result<(Reply, RemoteIds), Failure> {
        loop {
            let mut progress = Progress::new(&ids, sink);
            match self.send(&ids, &mut progress).await {
                // Once the agent has begun, a second message could do its work twice.
                Err(Failure::Agent(error))
                    if error.is_context_expired()
                        && ids != RemoteIds::default()
                        && !progress.has_begun() =>
                {
                    ids = RemoteIds::default();
                }
                sent => {
                    sent?;
                    self.poll(&mut progress).await?;
                    return progress.finish();
                }
            }
        }
    }

    async fn send(&self, ids: &RemoteIds, progress: &mut Progress<'_>) -> Result<(), Failure> {
        let mut buffer = uuid::Uuid::encode_buffer();
        let id = uuid::Uuid::new_v4().hyphenated().encode_lower(&mut buffer);
        let mut message = Message::new(id, self.query);
        message.skill_id = self.skill;
        (message.context_id, message.task_id) = (ids.context.as_deref(), ids.task.as_deref());
        let request = if self.streaming {
            self.interface.stream(&message)
        } else {
            self.interface.send(&message)
        };
        let response = self.permit.send(&request).await?;
        if !(response.status().is_success() && is_event_stream(response.headers())) {
            return progress.apply(self.read(response).await?);
        }
        match self.follow(response, progress).await {
            // The task goes on without its stream, and polling finds its end.
            Err(Failure::Connection(_)) if progress.task_id().is_some() => Ok(()),
            outcome => outcome,
        }
    }

    async fn follow(
        &self,
        mut stream: Response,
        progress: &mut Progress<'_>,
    ) -> Result<(), Failure> {
        let mut decoder = SseDecoder::new(MAX_REPLY);
        while let Some(chunk) = stream.chunk().await.map_err(Failure::connection)? {
            decoder.push(&chunk);
            while let Some(frame) = decoder
                .next_frame()
                .map_err(|_| Failure::TooLarge(MAX_REPLY))?
            {
                if let SseFrame::Event(event) = frame
                    && !event.data.is_empty()
                {
                    progress.apply_event(self.decode(&stream, &event.data)?)?;
                    if progress.is_finished() {
                        return Ok(());
                    }
                }
            }
        }
        match (progress.has_begun(), decoder.is_mid_event()) {
            (true, _) => Ok(()),
            (false, true) => Err(Failure::Malformed(
                "the stream ended inside its first event".into(),
            )),
            (false, false) => Err(Failure::Malformed(
                "the stream ended without an event".into(),
            )),
        }
    }

    async fn poll(&self, progress: &mut Progress<'_>) -> Result<(), Failure> {
        let mut pause = FIRST_POLL;
        while !progress.is_finished() {
            let task = progress
                .task_id()
                .ok_or_else(|| Failure::Malformed("it is unfinished, and names no task".into()))?;
            let request = self.interface.get_task(task);
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(SLOWEST_POLL);
            // Boxed, since most calls never poll.
            let response = Box::pin(self.permit.send(&request)).await?;
            progress.apply(self.read(response).await?)?;
        }
        Ok(())
    }

    async fn read(&self, mut response: Response) -> Result<Update, Failure> {
        let body = read_body(&mut response).await?;
        let status = response.status();
        match self.decode(&response, &body) {
            update if status.is_success() => Ok(update?),
            Err(ReplyError::Agent(error))
                if status != StatusCode::UNAUTHORIZED && error.is_context_expired() =>
            {
                Err(Failure::Agent(error))
            }
            _ => Err(refusal(&response, &body)),
        }
    }

    /// Reads a reply or an event. Words that end up in an error lose the request's tokens.
    fn decode(&self, response: &Response, json: &[u8]) -> Result<Update, ReplyError> {
        let mut outcome = Update::read(self.interface.binding, json);
        let has_failed = |state: TaskState| state.is_terminal() && state != TaskState::Completed;
        let words = match &mut outcome {
            Ok(update) if update.state.is_some_and(has_failed) => {
                (update.message.as_mut()).or(update.last_agent_message.as_mut())
            }
            Err(ReplyError::Agent(error)) => Some(&mut error.message),
            Err(ReplyError::Malformed(cause)) => Some(cause),
            _ => None,
        };
        if let Some(words) = words {
            *words = redacted(response, words.as_bytes());
        }
        outcome
    }
}
