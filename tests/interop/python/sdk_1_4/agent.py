"""The test agent on a2a-sdk 1.4."""

from a2a.helpers.proto_helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryPushNotificationConfigStore, InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, Part, TaskState
from google.protobuf.json_format import MessageToDict, ParseDict
from starlette.routing import BaseRoute

from behaviour import Behaviour, steps
from serving import Json, serve_agent


class Executor(AgentExecutor):
    def __init__(self) -> None:
        self._behaviour = Behaviour()

    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.message and context.task_id and context.context_id
        text = context.get_user_input()
        skill_id = MessageToDict(context.message.metadata).get("skillId")
        answer = self._behaviour.answer(
            text, context.context_id, skill_id, context.call_context.state["headers"]
        )
        if text == "message":
            await event_queue.enqueue_event(new_text_message(answer, context_id=context.context_id))
            return
        if not context.current_task:
            await event_queue.enqueue_event(new_task_from_user_message(context.message))
        task = TaskUpdater(event_queue, context.task_id, context.context_id)
        async for step in steps(text, answer):
            parts = [Part(text=step.text)]
            if step.kind in ("first-chunk", "next-chunk"):
                await task.add_artifact(parts, "answer", append=step.kind == "next-chunk")
            else:
                state = getattr(TaskState, "TASK_STATE_" + step.kind.upper().replace("-", "_"))
                await task.update_status(
                    state, task.new_agent_message(parts) if step.text else None
                )

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


def routes(settings: Json) -> list[BaseRoute]:
    card = ParseDict(settings["card"], AgentCard())
    handler = DefaultRequestHandler(
        Executor(),
        InMemoryTaskStore(),
        card,
        push_config_store=InMemoryPushNotificationConfigStore(),
        extended_agent_card=card,
    )
    return [
        *create_agent_card_routes(card),
        *create_jsonrpc_routes(handler, "/", enable_v0_3_compat=settings["compat"]),
        *create_rest_routes(handler, enable_v0_3_compat=settings["compat"]),
    ]


if __name__ == "__main__":
    serve_agent(routes)
