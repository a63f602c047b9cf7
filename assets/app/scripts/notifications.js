// Messages, which hide after a timeout, and errors, which stay until resolved or dismissed.

const MESSAGE_BASE_MILLISECONDS = 4000;
const MILLISECONDS_PER_CHARACTER = 40;

const errorElements = new Map();
let messageTimer;

export function showMessage(text) {
  const element = document.getElementById("message");
  element.textContent = text;
  element.hidden = false;
  clearTimeout(messageTimer);
  const duration = MESSAGE_BASE_MILLISECONDS + MILLISECONDS_PER_CHARACTER * text.length;
  messageTimer = setTimeout(() => (element.hidden = true), duration);
}

/** Shows `text` in place of the error with the same `key`. `buttons` maps labels to callbacks. */
export function showError(text, key = "action", buttons = {}) {
  if (errorElements.get(key)?.firstElementChild.textContent === text) return;
  clearError(key);
  const element = document.getElementById("error-template").content.firstElementChild.cloneNode(true);
  const [paragraph, dismissButton] = element.children;
  paragraph.textContent = text;
  dismissButton.onclick = () => (key === "action" ? clearError(key) : element.remove());
  for (const [textContent, onclick] of Object.entries(buttons)) {
    dismissButton.before(Object.assign(document.createElement("button"), { textContent, onclick }));
  }
  errorElements.set(key, element);
  document.getElementById("errors").append(element);
}

export function clearError(key = "action") {
  errorElements.get(key)?.remove();
  errorElements.delete(key);
}

/** Shows or updates the progress bar called `name`, and returns its element. */
export function showProgress(name, label, fraction = null) {
  let element = document.getElementById(`${name}-progress`);
  if (!element) {
    element = document.getElementById("progress-template").content.firstElementChild.cloneNode(true);
    element.id = `${name}-progress`;
    document.getElementById("message").after(element);
  }
  const [text, bar] = element.children;
  if (text.textContent !== label) text.textContent = label;
  if (fraction === null) bar.removeAttribute("value");
  else bar.value = fraction;
  return element;
}

export function hideProgress(name) {
  document.getElementById(`${name}-progress`)?.remove();
}
