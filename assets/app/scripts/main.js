// The entry point. Each `BoundComponent` of ui/bindings.py calls `mountComponent`.

import "./actions.js";
import "./design.js";
import "./diary.js";
import "./new_book.js";
import "./settings.js";
import { registerServerFunctions, startRequestQueue } from "./api_client.js";
import { refreshAppStatus } from "./app_status.js";
import { saveAllEdits } from "./autosave.js";
import { registerJobComponent, resumeStoredJobs } from "./jobs.js";
import { showScreen } from "./screens.js";

const pendingElementIds = new Set(
  window.gradio_config.components.map(({ props }) => props.elem_id).filter((id) => id?.endsWith("-component")),
);

export function mountComponent(options, component) {
  registerServerFunctions(component.server);
  registerJobComponent(options, component);
  if (pendingElementIds.delete(`${options.name}-component`) && !pendingElementIds.size) startApp();
}

function startApp() {
  saveAllEdits();
  // The status request loads the writer, whose imports would delay the first screen.
  showScreen().finally(refreshAppStatus);
  resumeStoredJobs();
  startRequestQueue();
}
