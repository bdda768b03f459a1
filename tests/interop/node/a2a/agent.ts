// The test agent on @a2a-js/sdk. `Agent` in src/a2a_peers describes what it says.

import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";

import {
  AgentCard,
  Message,
  Task,
  TaskArtifactUpdateEvent,
  TaskStatusUpdateEvent,
} from "@a2a-js/sdk";
import {
  AgentEvent,
  type AgentExecutor,
  DefaultRequestHandler,
  type ExecutionEventBus,
  InMemoryTaskStore,
  type RequestContext,
} from "@a2a-js/sdk/server";
import {
  agentCardHandler,
  jsonRpcHandler,
  restHandler,
  UserBuilder,
} from "@a2a-js/sdk/server/express";

import { serve } from "./serving.ts";

const CHUNK_MILLISECONDS = 100;

interface Settings {
  prefix: string;
  compat: boolean;
  card: unknown;
}

interface Ids {
  taskId?: string;
  contextId: string;
}

function said(ids: Ids, text: string): object {
  return { ...ids, messageId: randomUUID(), role: "ROLE_AGENT", parts: [{ text }] };
}

function publishStatus(bus: ExecutionEventBus, ids: Ids, state: string, text?: string): void {
  const status = {
    state: `TASK_STATE_${state}`,
    message: text === undefined ? undefined : said(ids, text),
    timestamp: new Date().toISOString(),
  };
  bus.publish(AgentEvent.statusUpdate(TaskStatusUpdateEvent.fromJSON({ ...ids, status })));
}

function publishChunk(bus: ExecutionEventBus, ids: Ids, text: string, append: boolean): void {
  const event = { ...ids, append, artifact: { artifactId: "answer", parts: [{ text }] } };
  bus.publish(AgentEvent.artifactUpdate(TaskArtifactUpdateEvent.fromJSON(event)));
}

class Executor implements AgentExecutor {
  readonly #history = new Map<string, string[]>();
  readonly #contextOfTask = new Map<string, string>();
  readonly #stopWaiting = new Map<string, () => void>();

  async execute(request: RequestContext, bus: ExecutionEventBus): Promise<void> {
    const { taskId, contextId, userMessage } = request;
    const ids = { taskId, contextId };
    const text = userMessage.parts
      .flatMap(({ content }) => (content?.$case === "text" ? [content.value] : []))
      .join("\n");
    const answer = this.#answer(request, text);
    if (text === "message") {
      bus.publish(AgentEvent.message(Message.fromJSON(said({ contextId }, answer))));
      return;
    }

    this.#contextOfTask.set(taskId, contextId);
    const status = { state: "TASK_STATE_SUBMITTED" };
    const history = [Message.toJSON(userMessage)];
    bus.publish(
      AgentEvent.task(request.task ?? Task.fromJSON({ id: taskId, contextId, status, history })),
    );
    publishStatus(bus, ids, "WORKING");
    switch (text) {
      case "ask":
        publishStatus(bus, ids, "INPUT_REQUIRED", "Which one?");
        return;
      case "fail":
        publishStatus(bus, ids, "FAILED", "It broke");
        return;
      case "wait":
        await new Promise<void>((resolve) => this.#stopWaiting.set(taskId, resolve));
        return;
      case "slow":
        publishChunk(bus, ids, "one ", false);
        for (const chunk of ["two ", "three"]) {
          await setTimeout(CHUNK_MILLISECONDS);
          publishChunk(bus, ids, chunk, true);
        }
        break;
      default:
        publishChunk(bus, ids, answer, false);
    }
    publishStatus(bus, ids, "COMPLETED");
  }

  cancelTask(taskId: string, bus: ExecutionEventBus): Promise<void> {
    publishStatus(bus, { taskId, contextId: this.#contextOfTask.get(taskId) ?? "" }, "CANCELED");
    this.#stopWaiting.get(taskId)?.();
    return Promise.resolve();
  }

  #answer({ contextId, userMessage, context }: RequestContext, text: string): string {
    const history = this.#history.get(contextId) ?? [];
    this.#history.set(contextId, [...history, text]);
    const skillId: unknown = userMessage.metadata?.skillId;
    const seen = { contextId, skillId, headers: context.state.get("headers"), history };
    return text === "inspect" ? JSON.stringify(seen) : `echo: ${text}`;
  }
}

await serve((app, origin) => {
  const { prefix } = JSON.parse(process.argv[2]) as Settings;
  const settings = JSON.parse(process.argv[2].replaceAll("{base}", origin + prefix)) as Settings;
  const card = AgentCard.fromJSON(settings.card);
  const sendsNothing = { send: () => Promise.resolve() };
  const requestHandler = new DefaultRequestHandler(
    card,
    new InMemoryTaskStore(),
    new Executor(),
    undefined,
    undefined,
    sendsNothing,
    () => Promise.resolve(card),
  );
  const legacyCompat = { enabled: settings.compat };
  const options = { requestHandler, legacyCompat, userBuilder: UserBuilder.noAuthentication };
  app.use(
    `${prefix}/.well-known/agent-card.json`,
    agentCardHandler({ agentCardProvider: requestHandler, legacyCompat }),
  );
  app.use(`${prefix}/`, jsonRpcHandler(options), restHandler(options));
});
