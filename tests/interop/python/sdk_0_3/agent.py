"""The test agent on a2a-sdk 0.3."""

from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.apps import A2AStarletteApplication
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.tasks import InMemoryPushNotificationConfigStore, InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Part, TaskState, TextPart
from a2a.utils import new_agent_text_message, new_task
from starlette.routing import BaseRoute

from behaviour import Behaviour, steps
from serving import Json, serve_agent


class Executor(AgentExecutor):
    def __init__(self) -> None:
        self._behaviour = Behaviour()

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        message, call = context.message, context.call_context
        assert message and call and context.task_id and context.context_id
        text = context.get_user_input()
        skill_id = (message.metadata or {}).get("skillId")
        answer = self._behaviour.answer(text, context.context_id, skill_id, call.state["headers"])
        if text == "message":
            await event_queue.enqueue_event(new_agent_text_message(answer, context.context_id))
            return
        if not context.current_task:
            await event_queue.enqueue_event(new_task(message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        # A 0.3 subscription starts with no event, so a waiting task keeps sending some.
        async for step in steps(text, answer, heartbeat=True):
            parts = [Part(TextPart(text=step.text))]
            if step.kind in ("first-chunk", "next-chunk"):
                await task.add_artifact(parts, "answer", append=step.kind == "next-chunk")
            else:
                said = task.new_agent_message(parts) if step.text else None
                await task.update_status(TaskState(step.kind), said, final=step.kind != "working")

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def routes(settings: Json) -> list[BaseRoute]:
    card = AgentCard.model_validate(settings["card"])
    handler = DefaultRequestHandler(
        Executor(), InMemoryTaskStore(), push_config_store=InMemoryPushNotificationConfigStore()
    )
    app = A2AStarletteApplication(card, handler, extended_agent_card=card, max_content_length=None)
    return list(app.routes())


if __name__ == "__main__":
    serve_agent(routes)
