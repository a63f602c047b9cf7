// Saves each `data-save` field through the action that it names. An edit stays in localStorage,
// and is retried, until the server acknowledges it.

import { callAction, enqueueRequest } from "./api_client.js";
import { getArguments } from "./control_arguments.js";
import { clearError, showError } from "./notifications.js";
import { applyResponse } from "./responses.js";
import { refreshScreen } from "./screens.js";
import { generateId } from "./session.js";
import { listStoredKeys, readStored, writeStored } from "./storage.js";

const SAVE_DELAY_MILLISECONDS = 1500;
const RETRY_INTERVAL_MILLISECONDS = 5000;
const STORAGE_PREFIX = "storybook-edit:";

/** Unacknowledged edits by storage key, including those left by earlier page loads. */
const edits = new Map(
  listStoredKeys("localStorage")
    .filter((key) => key.startsWith(STORAGE_PREFIX))
    .map((key) => [key, readStored("localStorage", key)]),
);
const saveTimers = new Map();
let isStorageAvailable = true;

function findField({ fieldId, args }) {
  const field = document.getElementById(fieldId);
  return getArguments(field).book_id === args.book_id ? field : null;
}

const findEditKey = (field) => [...edits.keys()].find((key) => findField(edits.get(key)) === field);

function storeEdit(key, edit) {
  edits.set(key, edit);
  isStorageAvailable = writeStored("localStorage", key, edit);
}

function removeEdit(key) {
  const edit = edits.get(key);
  findField(edit)?.removeAttribute("data-unsaved");
  edits.delete(key);
  clearError(key);
  // The tab that created the edit may have stored newer text since this tab loaded it.
  if (readStored("localStorage", key)?.text === edit.text) writeStored("localStorage", key, null);
}

function scheduleSave(key, delay) {
  clearTimeout(saveTimers.get(key));
  saveTimers.set(key, setTimeout(saveEdit, delay, key));
}

function saveEdit(key) {
  clearTimeout(saveTimers.get(key));
  saveTimers.delete(key);
  enqueueRequest(async () => {
    if (!edits.has(key)) return;
    const { action, args, text, seen } = edits.get(key);
    const response = await callAction(action, { ...args, text, seen });
    const edit = edits.get(key);
    if (!edit) return;
    if (!response?.is_saved) {
      if (response) showSaveError(key, response);
      return scheduleSave(key, RETRY_INTERVAL_MILLISECONDS);
    }
    clearError(key);
    if (edit.text === text) removeEdit(key);
    else if (!response.error) storeEdit(key, { ...edit, seen: text });
    findField(edit)?.setAttribute("data-seen", text);
    applyResponse(response);
  });
}

function showSaveError(key, { error, error_type: errorType }) {
  const overwrite = () => {
    storeEdit(key, { ...edits.get(key), seen: null });
    saveEdit(key);
  };
  const discard = () => {
    removeEdit(key);
    refreshScreen();
  };
  const buttons = { ...(errorType === "conflict" && { "Use my text": overwrite }), "Discard my text": discard };
  const reason = error[0].toUpperCase() + error.slice(1); // It can start with a field name.
  showError(`${reason} Your text is kept in this browser:\n“${edits.get(key).text}”`, key, buttons);
}

function saveField(field) {
  const key = field.matches("[data-unsaved]") && findEditKey(field);
  if (key) saveEdit(key);
}

export function saveAllEdits() {
  for (const key of edits.keys()) saveEdit(key);
}

document.addEventListener("input", ({ target: field }) => {
  if (!field.matches("[data-save]")) return;
  const key = findEditKey(field) ?? STORAGE_PREFIX + generateId();
  const { save: action, seen } = field.dataset;
  const edit = edits.get(key) ?? { fieldId: field.id, action, args: getArguments(field), seen };
  storeEdit(key, { ...edit, text: field.innerText.trim() });
  field.toggleAttribute("data-unsaved", true);
  scheduleSave(key, SAVE_DELAY_MILLISECONDS);
});

document.addEventListener("focusout", ({ target }) => saveField(target));

document.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.isComposing || !event.target.matches("[data-save]:not([aria-multiline])")) return;
  event.preventDefault();
  saveField(event.target);
});

document.addEventListener("storybook:render", () => {
  for (const edit of edits.values()) {
    const field = findField(edit);
    if (!field || field.matches("[data-unsaved]")) continue;
    field.textContent = edit.text;
    field.toggleAttribute("data-unsaved", true);
  }
});

document.addEventListener("storybook:reconnect", saveAllEdits);
document.addEventListener("visibilitychange", saveAllEdits);
addEventListener("beforeunload", (event) => {
  saveAllEdits();
  if (edits.size && !isStorageAvailable) event.preventDefault();
});
