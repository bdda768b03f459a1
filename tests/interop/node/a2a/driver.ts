// Makes calls with the client of @a2a-js/sdk. The protocol is in src/a2a_peers/client.rs.

import * as a2a from "@a2a-js/sdk";
import {
  type Client,
  ClientFactory,
  DefaultAgentCardResolver,
  JsonRpcTransportFactory,
  RestTransportFactory,
} from "@a2a-js/sdk/client";
import { A2AError, isJsonRpcError, toJsonRpcError } from "@a2a-js/sdk/errors";

import { serve } from "./serving.ts";

interface Command {
  url: string;
  headers: Record<string, string>;
  binding: string;
  method: string | null;
  params: unknown;
}

async function* events(stream: AsyncIterable<a2a.StreamResponse>): AsyncGenerator {
  for await (const event of stream) {
    yield a2a.StreamResponse.toJSON(event);
  }
}

async function call(client: Client, method: string, params: unknown): Promise<unknown> {
  switch (method) {
    case "SendMessage": {
      const result = await client.sendMessage(a2a.SendMessageRequest.fromJSON(params));
      return "messageId" in result
        ? { message: a2a.Message.toJSON(result) }
        : { task: a2a.Task.toJSON(result) };
    }
    case "GetTask":
      return a2a.Task.toJSON(await client.getTask(a2a.GetTaskRequest.fromJSON(params)));
    case "CancelTask":
      return a2a.Task.toJSON(await client.cancelTask(a2a.CancelTaskRequest.fromJSON(params)));
    case "ListTasks":
      return a2a.ListTasksResponse.toJSON(
        await client.listTasks(a2a.ListTasksRequest.fromJSON(params)),
      );
    case "CreateTaskPushNotificationConfig":
      return client.createTaskPushNotificationConfig(
        a2a.TaskPushNotificationConfig.fromJSON(params),
      );
    case "GetTaskPushNotificationConfig":
      return client.getTaskPushNotificationConfig(
        a2a.GetTaskPushNotificationConfigRequest.fromJSON(params),
      );
    case "ListTaskPushNotificationConfigs":
      return client.listTaskPushNotificationConfig(
        a2a.ListTaskPushNotificationConfigsRequest.fromJSON(params),
      );
    case "DeleteTaskPushNotificationConfig":
      await client.deleteTaskPushNotificationConfig(
        a2a.DeleteTaskPushNotificationConfigRequest.fromJSON(params),
      );
      return null;
    case "GetExtendedAgentCard":
      return a2a.AgentCard.toJSON(await client.getAgentCard());
    default:
      throw new Error(`no such method: ${method}`);
  }
}

async function* perform({ url, headers, binding, method, params }: Command): AsyncGenerator {
  const fetchImpl: typeof fetch = (input, init) => {
    const all = new Headers(init?.headers);
    for (const [name, value] of Object.entries(headers)) {
      all.set(name, value);
    }
    return fetch(input, { ...init, headers: all });
  };
  const card = await new DefaultAgentCardResolver({ fetchImpl }).resolve(`${url}/`);
  if (method === null) {
    yield a2a.AgentCard.toJSON(card);
    return;
  }
  const Transport = binding === "JSONRPC" ? JsonRpcTransportFactory : RestTransportFactory;
  // The SDK declares these options as a class that it does not export.
  // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment
  const transport = new Transport({ fetchImpl });
  const client = await new ClientFactory({ transports: [transport] }).createFromAgentCard(card);
  if (method === "SendStreamingMessage") {
    yield* events(client.sendMessageStream(a2a.SendMessageRequest.fromJSON(params)));
  } else if (method === "SubscribeToTask") {
    yield* events(client.resubscribeTask(a2a.SubscribeToTaskRequest.fromJSON(params)));
  } else {
    yield await call(client, method, params);
  }
}

function codeOf(error: unknown): number | null {
  if (isJsonRpcError(error)) {
    return error.envelopeCode;
  }
  if (error instanceof A2AError) {
    return toJsonRpcError(error).code;
  }
  return error instanceof Error ? codeOf(error.cause) : null;
}

await serve((app) => {
  app.post("/", async (request, response) => {
    try {
      for await (const result of perform(request.body as Command)) {
        response.write(`${JSON.stringify({ Ok: result })}\n`);
        if (response.destroyed) {
          break;
        }
      }
    } catch (error) {
      const failure = { code: codeOf(error), message: String(error) };
      response.write(`${JSON.stringify({ Err: failure })}\n`);
    }
    response.end();
  });
});
