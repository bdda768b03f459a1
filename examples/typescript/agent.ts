// An A2A agent behind `procura guard` that calls onward for its user, and holds no secret.
//
// NAME and PORT say who and where it is. NEXT, if set, is another agent's address at the egress.

import { randomUUID } from "node:crypto";

import { AgentCard, SendMessageRequest, Task } from "@a2a-js/sdk";
import { ClientFactory } from "@a2a-js/sdk/client";
import {
  AgentEvent,
  type AgentExecutor,
  DefaultRequestHandler,
  InMemoryTaskStore,
  type User,
} from "@a2a-js/sdk/server";
import { agentCardHandler, jsonRpcHandler } from "@a2a-js/sdk/server/express";
import express, { type Request } from "express";

const { NAME = "billing", PORT = "9102", NEXT } = process.env;

interface Identity {
  owner: string;
  endUser: string;
  origin: string;
}

/** Whom a request is for, as the guard tells it. */
class Caller implements User {
  readonly identity: Identity;
  readonly handle: string;

  constructor(request: Request) {
    const json = Buffer.from(request.get("X-Procura-Identity") ?? "", "base64").toString();
    this.identity = JSON.parse(json) as Identity;
    this.handle = request.get("X-Procura-Call") ?? "";
  }

  get isAuthenticated(): boolean {
    return this.identity.origin !== "unauthenticated";
  }

  // The SDK keeps tasks apart by this. Two people can share a name, but never an owner.
  get userName(): string {
    return this.identity.owner;
  }
}

function textOf(parts: Task["artifacts"][number]["parts"]): string {
  return parts.map(({ content }) => (content?.$case === "text" ? content.value : "")).join("");
}

/** Calls another agent for `caller`. The sidecar adds the key and the delegation token. */
async function ask(url: string, caller: Caller, text: string): Promise<string> {
  const client = await new ClientFactory().createFromUrl(url);
  const message = { messageId: randomUUID(), role: "ROLE_USER", parts: [{ text }] };
  const reply = await client.sendMessage(SendMessageRequest.fromJSON({ message }), {
    serviceParameters: { "X-Procura-Call": caller.handle },
  });
  return textOf("parts" in reply ? reply.parts : reply.artifacts.flatMap(({ parts }) => parts));
}

const executor: AgentExecutor = {
  async execute({ context, contextId, taskId, userMessage }, bus) {
    const caller = context.user as Caller;
    const lines = [`${NAME} serves ${caller.identity.endUser} (${caller.identity.origin})`];
    if (NEXT) {
      try {
        lines.push(await ask(NEXT, caller, textOf(userMessage.parts)));
      } catch (error) {
        lines.push(`${NAME} could not call onward: ${String(error)}`);
      }
    }

    const status = { state: "TASK_STATE_COMPLETED" };
    const artifacts = [{ artifactId: "answer", parts: [{ text: lines.join("\n") }] }];
    bus.publish(AgentEvent.task(Task.fromJSON({ id: taskId, contextId, status, artifacts })));
  },
  // A task is published only once it is complete, so there is never one to cancel.
  cancelTask: () => Promise.resolve(),
};

const card = AgentCard.fromJSON({
  name: NAME,
  description: "Says whom it serves, and asks the next agent the same",
  version: "1.0.0",
  supportedInterfaces: [
    { url: `http://127.0.0.1:${PORT}/`, protocolBinding: "JSONRPC", protocolVersion: "1.0" },
  ],
  capabilities: { streaming: false },
  defaultInputModes: ["text/plain"],
  defaultOutputModes: ["text/plain"],
  skills: [{ id: "whoami", name: "Who am I", description: "Names the user", tags: ["demo"] }],
});
const requestHandler = new DefaultRequestHandler(card, new InMemoryTaskStore(), executor);
const userBuilder = (request: Request) => Promise.resolve(new Caller(request));

express()
  .use("/.well-known/agent-card.json", agentCardHandler({ agentCardProvider: requestHandler }))
  .use("/", jsonRpcHandler({ requestHandler, userBuilder }))
  // Only on loopback: whoever reaches this port can write the identity header.
  .listen(Number(PORT), "127.0.0.1");
