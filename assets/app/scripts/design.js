// The crop picker, and the preview, which shows the spread of the nearest `data-preview` ancestor.

import { callAction } from "./api_client.js";
import { getArguments } from "./control_arguments.js";
import { renderHtml } from "./rendering.js";
import { runAction } from "./responses.js";

const OPEN_CLASS = "preview-open";

let target = "cover";
let bookId = null;
let isLoading = false;
let isStale = false;

/** Returns the text being typed, so that the preview does not wait for it to be saved. */
function readDraft() {
  const field = document.activeElement;
  if (!field?.matches("#book [data-save]")) return null;
  const { page_id, field: name } = getArguments(field);
  return { action: field.dataset.save, text: field.innerText.trim(), page_id, field: name };
}

/** Sends one request at a time, outside the request queue, so that it never delays a save. */
async function refreshPreview() {
  const pane = document.getElementById("preview");
  if (!pane || !document.body.classList.contains(OPEN_CLASS)) return;
  isStale = isLoading;
  if (isLoading) return;
  const { book_id } = getArguments(pane);
  isLoading = true;
  const response = await callAction("show_preview", { book_id, target, draft: readDraft() }).finally(() => (isLoading = false));
  if (response && pane.isConnected && book_id === bookId) showResponse(response);
  if (isStale) refreshPreview();
}

function showResponse({ html, error }) {
  document.getElementById("preview-error").textContent = error ?? "";
  if (error) return;
  // Pages share SVG ids, which morphing requires to be unique.
  document.getElementById("preview-pages").outerHTML = html["preview-pages"];
  renderHtml("preview-controls", html["preview-controls"]);
  if (!isStale) document.getElementById("preview-slider").value = document.getElementById("preview-slider").defaultValue;
}

function showTarget(newTarget) {
  if (newTarget === undefined || newTarget === target) return;
  target = newTarget;
  refreshPreview();
}

const followElement = (element) => showTarget(element.closest("[data-preview]")?.dataset.preview);

function setCropCenter(picker, { clientX, clientY }) {
  const { left, top, width, height } = picker.getBoundingClientRect();
  const toFraction = (value) => Math.min(1, Math.max(0, Math.round(value * 100) / 100));
  const center = { x: toFraction((clientX - left) / width), y: toFraction((clientY - top) / height) };
  runAction("set_crop", () => ({ ...getArguments(picker), ...center }));
}

document.addEventListener("click", (event) => {
  const element = event.target;
  followElement(element);
  if (element.matches("#preview-toggle, #preview-close")) {
    const isOpen = document.body.classList.toggle(OPEN_CLASS);
    if (isOpen) refreshPreview();
    else document.getElementById("preview-toggle").focus({ preventScroll: true });
  } else if (element.matches('[data-spread][aria-disabled="false"]')) {
    showTarget(Number(element.dataset.spread));
  } else if (element.closest(".crop-picker")) {
    setCropCenter(element.closest(".crop-picker"), event);
  }
});

document.addEventListener("focusin", (event) => followElement(event.target));

document.addEventListener("input", ({ target: input }) => {
  if (input.id === "preview-slider") showTarget(input.valueAsNumber);
  else if (input.matches("#book [data-save]")) refreshPreview();
});

document.addEventListener("storybook:render", ({ target: element }) => {
  if (element.id !== "book") return;
  const { book_id } = getArguments(element);
  if (book_id !== bookId) [bookId, target] = [book_id, "cover"];
  refreshPreview();
});
