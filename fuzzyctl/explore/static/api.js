// Questions to the server, and the queue in which the user's actions wait for their turn.

import { byId } from "./dom.js";
import { tidied } from "./numbers.js";

const UNPROCESSABLE = 422;
const FORBIDDEN = 403;
const ENDED = "fuzzyctl explore has ended, so this page can no longer change. Saved files are safe.";

/** The server understood, and says what is wrong with the user's input. */
export class Refusal extends Error {}

/** The page's own address holds the token, so a relative one does too. */
export async function post(topic, question) {
  let reply;
  try {
    reply = await fetch(`api/${topic}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(question),
    });
  } catch {
    throw new Error(ENDED);
  }
  if (reply.status === FORBIDDEN) throw new Error(ENDED); // Another explorer has taken its port.
  const answer = await reply.json();
  if (reply.status === UNPROCESSABLE) throw new Refusal(tidied(answer.error));
  if (!reply.ok) throw new Error(`${answer.error} See the terminal that runs fuzzyctl explore.`);
  return answer;
}

export function report(error) {
  byId("trouble").textContent = error.message;
}

let last = Promise.resolve();
let nWaiting = 0;

/** Run a job after all earlier ones, so that answers are drawn in the order of the user's actions. */
export function inTurn(job) {
  const count = (change) => byId("editor").setAttribute("aria-busy", (nWaiting += change) > 0);
  count(1);
  last = last
    .then(job)
    .catch(report)
    .finally(() => count(-1));
}

/** A function that runs `job` in turn, unless it is waiting for its turn already. */
export function coalesced(job) {
  let isWaiting = false;
  return () => {
    if (isWaiting) return;
    isWaiting = true;
    inTurn(() => {
      isWaiting = false;
      return job();
    });
  };
}

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
