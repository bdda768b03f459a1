"""Makes calls with the client of a2a-sdk 1.4."""

from collections.abc import AsyncIterator

import httpx
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientFactory
from a2a.utils.errors import JSON_RPC_ERROR_CODE_MAP
from google.protobuf.json_format import MessageToDict, ParseDict

from serving import Json, serve_driver

# The client's method and its request, by the name on the wire.
CALLS = {
    "SendMessage": ("send_message", types.SendMessageRequest),
    "SendStreamingMessage": ("send_message", types.SendMessageRequest),
    "GetTask": ("get_task", types.GetTaskRequest),
    "ListTasks": ("list_tasks", types.ListTasksRequest),
    "CancelTask": ("cancel_task", types.CancelTaskRequest),
    "SubscribeToTask": ("subscribe", types.SubscribeToTaskRequest),
    "CreateTaskPushNotificationConfig": (
        "create_task_push_notification_config",
        types.TaskPushNotificationConfig,
    ),
    "GetTaskPushNotificationConfig": (
        "get_task_push_notification_config",
        types.GetTaskPushNotificationConfigRequest,
    ),
    "ListTaskPushNotificationConfigs": (
        "list_task_push_notification_configs",
        types.ListTaskPushNotificationConfigsRequest,
    ),
    "DeleteTaskPushNotificationConfig": (
        "delete_task_push_notification_config",
        types.DeleteTaskPushNotificationConfigRequest,
    ),
    "GetExtendedAgentCard": ("get_extended_agent_card", types.GetExtendedAgentCardRequest),
}


async def perform(http: httpx.AsyncClient, command: Json) -> AsyncIterator[object]:
    card = await A2ACardResolver(http, command["url"]).get_agent_card()
    if command["method"] is None:
        yield MessageToDict(card)
        return
    config = ClientConfig(
        httpx_client=http,
        streaming=command["method"] != "SendMessage",
        supported_protocol_bindings=[command["binding"]],
    )
    name, request = CALLS[command["method"]]
    call = getattr(ClientFactory(config).create(card), name)(
        ParseDict(command["params"], request())
    )
    if isinstance(call, AsyncIterator):
        async for event in call:
            yield MessageToDict(event)
    else:
        result = await call
        yield None if result is None else MessageToDict(result)


def code_of(error: Exception) -> int | None:
    return next(
        (code for kind, code in JSON_RPC_ERROR_CODE_MAP.items() if type(error) is kind), None
    )


if __name__ == "__main__":
    serve_driver(perform, code_of)
