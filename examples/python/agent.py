"""An A2A agent behind `procura guard` that calls onward for its user, and holds no secret.

NAME and PORT say who and where it is. NEXT, if set, is another agent's address at the egress.
"""

import base64
import json
import os

import httpx
import uvicorn
from a2a.auth.user import User
from a2a.client import A2AClientError, ClientConfig, create_client
from a2a.helpers import get_stream_response_text, new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.routes.common import DefaultServerCallContextBuilder
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.types import AgentCard, AgentInterface, AgentSkill, Part, Role, SendMessageRequest
from starlette.applications import Starlette
from starlette.requests import Request

NAME = os.environ.get("NAME", "support")
PORT = int(os.environ.get("PORT", "9101"))
NEXT = os.environ.get("NEXT")


class Caller(User):
    """Whom a request is for, as the guard tells it."""

    def __init__(self, request: Request) -> None:
        identity = json.loads(base64.b64decode(request.headers["X-Procura-Identity"]))
        self.owner: str = identity["owner"]
        self.end_user: str = identity["endUser"]
        self.origin: str = identity["origin"]
        self.handle = request.headers.get("X-Procura-Call", "")

    @property
    def is_authenticated(self) -> bool:
        return self.origin != "unauthenticated"

    @property
    def user_name(self) -> str:
        # The SDK keeps tasks apart by this. Two people can share a name, but never an owner.
        return self.owner


class CallerContext(DefaultServerCallContextBuilder):
    def build_user(self, request: Request) -> User:
        return Caller(request)


async def ask(url: str, caller: Caller, text: str) -> str:
    """Calls another agent for `caller`. The sidecar adds the key and the delegation token."""
    headers = {"X-Procura-Call": caller.handle}
    async with httpx.AsyncClient(headers=headers, timeout=None, trust_env=False) as http:
        client = await create_client(url, ClientConfig(httpx_client=http, streaming=False))
        request = SendMessageRequest(message=new_text_message(text, role=Role.ROLE_USER))
        return "".join([get_stream_response_text(it) async for it in client.send_message(request)])


def explain(error: A2AClientError) -> str:
    """The SDK reports only the status of a refusal. Its body says why."""
    cause = error.__cause__
    return cause.response.text if isinstance(cause, httpx.HTTPStatusError) else str(error)


class Executor(AgentExecutor):
    async def execute(self, context: RequestContext, event_queue: EventQueue) -> None:
        caller = context.call_context.user
        assert isinstance(caller, Caller) and context.message
        task = context.current_task or new_task_from_user_message(context.message)
        await event_queue.enqueue_event(task)

        lines = [f"{NAME} serves {caller.end_user} ({caller.origin})"]
        if NEXT:
            try:
                lines.append(await ask(NEXT, caller, context.get_user_input()))
            except A2AClientError as error:
                lines.append(f"{NAME} could not call onward: {explain(error)}")

        updater = TaskUpdater(event_queue, task.id, task.context_id)
        await updater.add_artifact([Part(text="\n".join(lines))])
        await updater.complete()

    async def cancel(self, context: RequestContext, event_queue: EventQueue) -> None:
        assert context.task_id and context.context_id
        await TaskUpdater(event_queue, context.task_id, context.context_id).cancel()


card = AgentCard(
    name=NAME,
    description="Says whom it serves, and asks the next agent the same",
    version="1.0.0",
    supported_interfaces=[
        AgentInterface(
            url=f"http://127.0.0.1:{PORT}/", protocol_binding="JSONRPC", protocol_version="1.0"
        )
    ],
    capabilities={"streaming": False},
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[AgentSkill(id="whoami", name="Who am I", description="Names the user", tags=["demo"])],
)
handler = DefaultRequestHandler(Executor(), InMemoryTaskStore(), card)
routes = create_jsonrpc_routes(handler, "/", context_builder=CallerContext())
app = Starlette(routes=[*create_agent_card_routes(card), *routes])

if __name__ == "__main__":
    # Only on loopback: whoever reaches this port can write the identity header.
    uvicorn.run(app, host="127.0.0.1", port=PORT, log_level="warning")
