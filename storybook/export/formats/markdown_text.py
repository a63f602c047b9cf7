"""Converts formatted Markdown to the plain text of a page."""

from functools import cache

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

_UNFORMATTED_TYPES = {"root", "paragraph", "inline", "text", "softbreak", "hardbreak", "code_block"}


def convert_formatted_text(markdown: str) -> str | None:
    """Return `markdown` as plain text with bullets and URLs, or None if it has no formatting."""
    root = SyntaxTreeNode(_get_parser().parse(markdown))
    if all(node.type in _UNFORMATTED_TYPES for node in root.walk()):
        return None
    return _render_node(root)


@cache
def _get_parser() -> MarkdownIt:
    # Without the reference rule, a line such as `[1]: note` stays text instead of vanishing.
    return MarkdownIt("js-default").disable(["table", "reference"])


def _render_node(node: SyntaxTreeNode) -> str:
    parts = [_render_node(child) for child in node.children]
    match node.type:
        case "root" | "blockquote":
            return "\n\n".join(filter(None, parts))
        case "bullet_list":
            return "\n".join(f"• {part}" for part in parts)
        case "ordered_list":
            start = int(node.attrs.get("start", 1))
            return "\n".join(f"{number}. {part}" for number, part in enumerate(parts, start))
        case "list_item":
            return "\n".join(parts).replace("\n", "\n  ")
        case "link" | "image":
            label, url = "".join(parts), str(node.attrs.get("href") or node.attrs.get("src") or "")
            return f"{label} ({url})" if label and url and label != url else label or url
        case "softbreak" | "hardbreak":
            return "\n"
        case "fence" | "code_block":
            return node.content.rstrip("\n")
        case _:
            return "".join(parts) if parts else node.content
