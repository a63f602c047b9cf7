// A control's handler arguments: the JSON in `data-args`, merged from every ancestor.

export function getArguments(element) {
  if (!element) return {};
  const inherited = getArguments(element.parentElement?.closest("[data-args]"));
  return { ...inherited, ...JSON.parse(element.dataset.args ?? "{}") };
}
