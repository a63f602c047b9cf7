// Shows the book's HTML export in a dialog. It has a history entry, so that Back closes it.

const getDialog = () => document.getElementById("reader");

export function openReader(url) {
  const dialog = getDialog();
  // A new frame adds no history entry of its own. Its origin is opaque, so each feature needs `*`.
  const frame = Object.assign(document.createElement("iframe"), {
    title: "The book",
    allow: "autoplay *; fullscreen *",
    src: url,
    onload: () => frame.focus(),
  });
  dialog.replaceChildren(frame);
  dialog.onclose = () => {
    dialog.replaceChildren();
    if (history.state?.isReaderOpen) history.back();
  };
  if (!dialog.open) history.pushState({ isReaderOpen: true }, "");
  dialog.showModal();
}

if (history.state?.isReaderOpen) history.replaceState(null, "");
addEventListener("popstate", () => getDialog()?.close());
addEventListener("message", ({ data, source }) => {
  if (data === "storybook:close" && source === getDialog()?.firstElementChild?.contentWindow) getDialog().close();
});
