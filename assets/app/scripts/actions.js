// Connects the templates' controls to their handlers:
//   data-action, data-job   the handler that a button, form or input calls
//   data-confirm            a question to confirm first
//   data-repeatable         a double click counts as two clicks
//   data-list               a checkbox adds its value to the list called `name`

import { getArguments } from "./control_arguments.js";
import { resetForm } from "./form_drafts.js";
import { canStartJob, startJob } from "./jobs.js";
import { clearError } from "./notifications.js";
import { runAction } from "./responses.js";
import { getRoute } from "./router.js";
import { uploadFiles } from "./uploads.js";

const CONTROL_SELECTOR = "[data-action], [data-job]";

const pendingControls = new WeakSet();
let isRepeatedClickIgnored = false;

/** Returns the arguments from `inputs`, or null if none of their files could be uploaded. */
async function readInputs(inputs) {
  const values = {};
  for (const input of inputs) {
    if (input.type === "file" && input.files.length) {
      values.file_ids = await uploadFiles([...input.files]);
      input.value = "";
      if (!values.file_ids.length) return null;
    } else if (input.matches("[data-list]")) {
      (values[input.name] ??= []).push(...(input.checked ? [input.value] : []));
    } else if (input.name) {
      values[input.name] = input.type === "checkbox" ? input.checked : input.value;
    }
  }
  return values;
}

function closeMenu(menu) {
  menu.open = false;
  menu.querySelector("summary").focus();
}

async function callHandler(control, inputs) {
  const { action, job, confirm: question } = control.dataset;
  if ((question && !confirm(question)) || (job && !canStartJob(job))) return;
  clearError();
  const initialArguments = getArguments(control);
  const ownArguments = JSON.parse(control.dataset.args ?? "{}");
  const values = await readInputs(inputs);
  if (!values) return;
  const menu = control.closest("details.menu:not(.keep-open)");
  if (menu?.open) closeMenu(menu);
  if (job) return startJob(job, { ...initialArguments, ...values });
  // Inherited arguments, such as the revision, can change while earlier requests finish.
  const response = await runAction(action, () => ({ ...initialArguments, ...getArguments(control), ...ownArguments, ...values }));
  if (!response || response.error) {
    if (control.type === "checkbox") control.checked = control.defaultChecked;
  } else if (control.matches("form")) {
    resetForm(control);
  }
  // Moving an element in the DOM removes its focus.
  if (document.activeElement === document.body) (menu?.querySelector("summary") ?? control).focus({ preventScroll: true });
}

async function activateControl(control, inputs = []) {
  if (pendingControls.has(control)) return;
  if (control.matches("form, button:not([data-repeatable])")) pendingControls.add(control);
  await callHandler(control, inputs).finally(() => pendingControls.delete(control));
}

// The first click can move another control under the pointer, so the second is ignored everywhere.
addEventListener(
  "click",
  (event) => {
    if (event.detail <= 1) {
      isRepeatedClickIgnored = Boolean(event.target.closest(".app-ui button:not([data-repeatable]), #write"));
    } else if (isRepeatedClickIgnored) {
      event.preventDefault();
      event.stopImmediatePropagation();
    }
  },
  { capture: true },
);

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll("details.menu[open]")) {
    if (!event.composedPath().includes(menu)) menu.open = false;
  }
  const control = event.target.closest(CONTROL_SELECTOR);
  if (control?.matches("button, summary")) activateControl(control);
});

document.addEventListener("submit", (event) => {
  if (!event.target.matches(CONTROL_SELECTOR)) return;
  event.preventDefault();
  activateControl(event.target, [...event.target.elements]);
});

document.addEventListener("change", ({ target }) => {
  if (target.matches(CONTROL_SELECTOR)) activateControl(target, [target]);
});

document.addEventListener("keydown", (event) => {
  const menu = event.target.closest("details.menu[open]");
  if (event.key === "Escape" && menu) closeMenu(menu);
  const key = event.key?.toLowerCase();
  const isHistoryShortcut = (event.ctrlKey || event.metaKey) && !event.altKey && ["z", "y"].includes(key);
  // Text fields keep the browser's own undo.
  if (!isHistoryShortcut || getRoute().screen !== "book" || event.target.matches(":read-write")) return;
  event.preventDefault();
  document.getElementById(key === "y" || event.shiftKey ? "redo" : "undo")?.click();
});
