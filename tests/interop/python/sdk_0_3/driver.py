"""Makes calls with the client of a2a-sdk 0.3."""

from collections.abc import AsyncIterator

import httpx
from a2a import types
from a2a.client import A2ACardResolver, ClientConfig, ClientEvent, ClientFactory
from a2a.client.errors import A2AClientJSONRPCError
from pydantic import BaseModel

from serving import Json, serve_driver


def dump(result: BaseModel | ClientEvent) -> object:
    """The client pairs each update with its task so far; only the update was on the wire."""
    model = (result[1] or result[0]) if isinstance(result, tuple) else result
    return model.model_dump(mode="json", exclude_none=True)


async def perform(http: httpx.AsyncClient, command: Json) -> AsyncIterator[object]:
    method, params = command["method"], command["params"]
    card = await A2ACardResolver(http, command["url"]).get_agent_card()
    polling = params.get("configuration", {}).get("blocking") is False
    config = ClientConfig(httpx_client=http, streaming=method != "SendMessage", polling=polling)
    client = ClientFactory(config).create(card)
    match method:
        case None:
            yield dump(card)
        case "SendMessage" | "SendStreamingMessage":
            async for event in client.send_message(types.Message(**params["message"])):
                yield dump(event)
        case "SubscribeToTask":
            async for event in client.resubscribe(types.TaskIdParams(**params)):
                yield dump(event)
        case "GetTask":
            yield dump(await client.get_task(types.TaskQueryParams(**params)))
        case "CancelTask":
            yield dump(await client.cancel_task(types.TaskIdParams(**params)))
        case "CreateTaskPushNotificationConfig":
            yield dump(await client.set_task_callback(types.TaskPushNotificationConfig(**params)))
        case "GetTaskPushNotificationConfig":
            request = types.GetTaskPushNotificationConfigParams(**params)
            yield dump(await client.get_task_callback(request))
        case "GetExtendedAgentCard":
            yield dump(await client.get_card())
        case _:
            raise ValueError(f"the 0.3 client has no {method}")


def code_of(error: Exception) -> int | None:
    return error.error.code if isinstance(error, A2AClientJSONRPCError) else None


if __name__ == "__main__":
    serve_driver(perform, code_of)
