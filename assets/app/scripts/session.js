// The visitor key, which selects a hosted library, and the tab id, which survives a reload.

import { readStored, writeStored } from "./storage.js";

const TAB_KEY = "storybook-tab";
const CLOSED_TAB_KEY = "storybook-closed-tab";

export const generateId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");

function getVisitorKey() {
  try {
    return (localStorage["storybook-visitor"] ??= generateId());
  } catch {
    return generateId(); // Storage is blocked, so the library lasts until a reload.
  }
}

// A new tab takes over the session of a tab that was closed while it had jobs.
const closedTab = readStored("localStorage", CLOSED_TAB_KEY);
const tab = readStored("sessionStorage", TAB_KEY) ?? closedTab ?? { id: generateId(), jobs: [] };
if (tab.id === closedTab?.id) writeStored("localStorage", CLOSED_TAB_KEY, null);

export const identity = Object.freeze({ visitor_key: getVisitorKey(), tab_id: tab.id });
export const getStoredJobs = () => tab.jobs;

export function storeJobs(jobs) {
  tab.jobs = jobs;
  writeStored("sessionStorage", TAB_KEY, tab);
}

storeJobs(tab.jobs);
addEventListener("pagehide", () => tab.jobs.length && writeStored("localStorage", CLOSED_TAB_KEY, tab));
