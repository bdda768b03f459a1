// Prints the microseconds of CPU that fast-jwt takes over a token in its cache: with its default
// cache key, a hash, and with the token's text as the key.

import { createPublicKey, type JsonWebKey } from "node:crypto";
import { json } from "node:stream/consumers";

import { createVerifier, type VerifierOptions } from "fast-jwt";

interface Job {
  jwk: JsonWebKey;
  issuer: string;
  audience: string;
  tokens: string[];
}

const WARM_UP_PASSES = 50;
const PASSES = 150;

const job = (await json(process.stdin)) as Job;
const key = createPublicKey({ key: job.jwk, format: "jwk" }).export({ type: "spki", format: "pem" });

function measure(options: Partial<VerifierOptions>): number {
  const verify = createVerifier({
    ...options,
    key,
    algorithms: ["ES256"],
    allowedIss: job.issuer,
    allowedAud: job.audience,
    cache: job.tokens.length * 2,
  });
  const time = (passes: number): number => {
    let micros = 0;
    for (let pass = 0; pass < passes; pass++) {
      // Each request brings a new string, whose hash the engine has not kept.
      const tokens = job.tokens.map((token) => Buffer.from(token).toString("latin1"));
      const before = process.cpuUsage();
      for (const token of tokens) {
        verify(token);
      }
      const { user, system } = process.cpuUsage(before);
      micros += user + system;
    }
    return micros / passes / job.tokens.length;
  };
  time(WARM_UP_PASSES);
  return time(PASSES);
}

console.log(JSON.stringify([measure({}), measure({ cacheKeyBuilder: (token) => token })]));
