import { once } from "node:events";
import type { AddressInfo } from "node:net";

import express, { type Express } from "express";

/** Listens on a free loopback port, lets `mount` add the routes, and prints the origin. */
export async function serve(mount: (app: Express, origin: string) => void): Promise<void> {
  const app = express();
  // The SDK's own parser stops at 100 kB.
  app.use(express.json({ limit: "32mb", type: ["application/json", "application/a2a+json"] }));
  const server = app.listen(0, "127.0.0.1");
  await once(server, "listening");
  const origin = `http://127.0.0.1:${String((server.address() as AddressInfo).port)}`;
  mount(app, origin);
  console.log(`listening on ${origin}`);
}
