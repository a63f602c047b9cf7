// Keeps the unsubmitted value of each input with a `data-draft` key across navigation and reloads.

import { readStored, writeStored } from "./storage.js";

const STORAGE_PREFIX = "storybook-input:";

export function clearDraft(key) {
  writeStored("sessionStorage", STORAGE_PREFIX + key, null);
  const input = document.querySelector(`[data-draft="${CSS.escape(key)}"]`);
  if (input) input.value = input.defaultValue;
}

export function resetForm(form) {
  for (const input of form.querySelectorAll("[data-draft]")) clearDraft(input.dataset.draft);
}

document.addEventListener("input", ({ target }) => {
  if (target.matches("[data-draft]")) writeStored("sessionStorage", STORAGE_PREFIX + target.dataset.draft, target.value);
});

document.addEventListener("storybook:render", ({ target }) => {
  for (const input of target.querySelectorAll("[data-draft]:not(:focus)")) {
    const draft = readStored("sessionStorage", STORAGE_PREFIX + input.dataset.draft);
    if (draft?.trim() === input.defaultValue) clearDraft(input.dataset.draft); // The server has this value.
    else if (draft !== null) input.value = draft;
  }
});
