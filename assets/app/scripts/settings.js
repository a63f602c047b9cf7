// The Settings screen's server forms. A typed key is kept only in its input, never in storage.

import { refreshAppStatus } from "./app_status.js";
import { getArguments } from "./control_arguments.js";
import { startJob } from "./jobs.js";
import { getRoute } from "./router.js";
import { refreshScreen } from "./screens.js";

const PENDING_POLL_MILLISECONDS = 2000;
let pendingTimer;

/** Clears what was entered or listed for the form's previous address. */
function clearServerResults(form) {
  for (const element of form.querySelectorAll("[id$='-models'], .server-result")) element.replaceChildren();
}

document.addEventListener("input", ({ target }) => {
  const form = target.closest(".server-form");
  if (!form) return;
  const { url, key, model } = form.elements;
  if (target.matches("[data-model-list]")) {
    model.value = target.value;
  } else if (target.matches("[data-service]")) {
    url.value = target.value;
    key.value = "";
    if (!model.readOnly) model.value = "";
    clearServerResults(form);
  } else if (target === url) {
    clearServerResults(form);
  }
});

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-server-job]");
  if (!button) return;
  const { form, dataset } = button;
  const requiredInputs = dataset.serverJob === "list_server_models" ? form.elements.url : form;
  if (!requiredInputs.reportValidity()) return;
  startJob(dataset.serverJob, { ...getArguments(button), ...Object.fromEntries(new FormData(form)) });
});

document.addEventListener("storybook:render", ({ target }) => {
  if (target.matches(".server-form")) target.reset(); // Removes the saved key from the page.
  if (target.id !== "settings") return;
  refreshAppStatus();
  clearTimeout(pendingTimer);
  if (!document.getElementById("settings-pending")) return;
  pendingTimer = setTimeout(() => getRoute().screen === "settings" && refreshScreen(), PENDING_POLL_MILLISECONDS);
});
