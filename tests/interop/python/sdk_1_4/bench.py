"""Prints the microseconds of CPU that one call takes with the client of a2a-sdk 1.4."""

import asyncio
import sys
import time
import uuid

import httpx
from a2a import types
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory


async def call(client: Client, text: str) -> None:
    message = types.Message(
        message_id=str(uuid.uuid4()),
        context_id="context",
        role=types.Role.ROLE_USER,
        parts=[types.Part(text=text)],
    )
    (reply,) = [r async for r in client.send_message(types.SendMessageRequest(message=message))]
    assert reply.task.artifacts[0].parts[0].text == text


async def measure(url: str, text: str, seconds: float) -> float:
    async with httpx.AsyncClient(headers={"Authorization": "Bearer key"}, trust_env=False) as http:
        card = await A2ACardResolver(http, url).get_agent_card()
        client = ClientFactory(ClientConfig(httpx_client=http, streaming=False)).create(card)
        await call(client, text)
        calls, before, deadline = 0, time.process_time(), time.monotonic() + seconds
        while time.monotonic() < deadline:
            await call(client, text)
            calls += 1
        return (time.process_time() - before) * 1e6 / calls


if __name__ == "__main__":
    print(asyncio.run(measure(sys.argv[1], "x" * int(sys.argv[2]), float(sys.argv[3]))))
