"""The diary screen's views: calendar, day, search and overview, and the books made from them."""

import calendar
import datetime as dt
import re
from collections import Counter
from typing import Annotated, Literal
from urllib.parse import quote, unquote

from pydantic import BeforeValidator, Field

from storybook import edits
from storybook.book import TextMode, is_plausible_date
from storybook.diary import Diary
from storybook.diary.diary import check_year
from storybook.diary.export import DiaryFormat
from storybook.diary.ingest.capture_time import SOURCE_LABELS
from storybook.errors import StorybookError
from storybook.library.search_query import format_label_query
from storybook.text import format_long_date

from ..bindings import Action
from ..request_context import RequestContext
from ..responses import UiResponse

SEARCH_PAGE_SIZE = 50
_TEXT_MODE_LABELS: dict[TextMode, str] = {
    "written": "A written entry",
    "captions": "Plain captions",
    "own-words": "Only my words",
}
_FORMAT_LABELS: dict[DiaryFormat, str] = {
    "pdf": "PDF book, with a chapter for each month",
    "markdown": "Daily notes for Obsidian",
    "dayone": "Journal for Day One",
    "backup": "Complete backup: drop it here to restore",
}


def _parse_date(text: str) -> dt.date:
    try:
        return dt.date.fromisoformat(text)
    except ValueError:
        raise StorybookError(f"“{text}” is not a date.") from None


def _parse_typed_date(text: str) -> dt.date:
    """Parse a date input's value. It sends "23" as year 0023, which means the latest such year."""
    match = re.fullmatch(r"(0\d{3})(-\d\d-\d\d)", text)
    if match is None:
        return _parse_date(text)
    year, current_year = int(match[1]), dt.date.today().year
    if year >= 100:
        raise StorybookError(f"The year is {year}. Give all four digits, such as {current_year}.")
    return _parse_date(f"{current_year - (current_year - year) % 100}{match[2]}")


TypedDate = Annotated[dt.date, BeforeValidator(_parse_typed_date)]
OptionalDate = Annotated[
    dt.date | None, BeforeValidator(lambda text: _parse_typed_date(text) if text else None)
]


def show_diary(context: RequestContext, key: str = "") -> UiResponse:
    """Render the view that `key` names.

    It is a month, a date, `undated`, `overview`, `search/QUERY[/OFFSET]` or `swap/BOOK/PAGE`.
    """
    match key.split("/"):
        case ["undated"]:
            return _render_view(context, "undated")
        case ["overview"]:
            return _render_overview(context)
        case ["search", quoted_query]:
            return _render_search(context, unquote(quoted_query), offset=0)
        case ["search", quoted_query, offset] if re.fullmatch(r"\d{1,9}", offset):
            return _render_search(context, unquote(quoted_query), int(offset))
        case ["swap", book_id, page_id]:
            return _render_view(context, "swap", book=context.library.get(book_id), page_id=page_id)
        case [text] if re.fullmatch(r"\d{4}-\d\d-\d\d", text):
            return render_day(context, _parse_date(text))
        case [text] if re.fullmatch(r"\d{4}-\d\d", text):
            return _render_month(context, _parse_date(f"{text}-01"))
    months = create_diary(context).list_months()
    return _render_month(context, max(months, default=dt.date.today().replace(day=1)))


def open_day(context: RequestContext, day: TypedDate) -> UiResponse:
    check_year(day)
    return UiResponse(redirect=f"diary/{day}")


def open_month(context: RequestContext, month: str) -> UiResponse:
    return UiResponse(redirect=f"diary/{month}")


def search_diary(
    context: RequestContext, query: Annotated[str, Field(max_length=200)]
) -> UiResponse:
    return UiResponse(redirect=_get_search_route(query) if query.strip() else "diary")


def gather_entries(
    context: RequestContext, first: TypedDate, last: TypedDate, title: str
) -> UiResponse:
    context.check_quota()
    diary = create_diary(context)
    book = diary.gather(first, last, title)
    page_count = sum(len(entry.pages) or 1 for entry in diary.entries(first, last))
    message = f"Gathered {len(book.pages)} of the {page_count} pages. The book is on your shelf."
    return UiResponse(redirect=f"book/{book.id}", message=message)


def gather_year(context: RequestContext, year: int) -> UiResponse:
    context.check_quota()
    book = create_diary(context).gather_year(year)
    return UiResponse(redirect=f"book/{book.id}", message="The book is on your shelf.")


def create_diary(context: RequestContext) -> Diary:
    return Diary(context.studio, context.check_quota)


def render_day(context: RequestContext, day: dt.date) -> UiResponse:
    diary = create_diary(context)
    entry_days = [entry.date for entry in diary.calendar()]
    deleted_summaries = context.library.list_summaries(deleted=True)
    return _render_view(
        context,
        "day",
        day=day,
        books=diary.entries(day, day),
        blank_entry=edits.create_diary_entry(day),
        deleted_summaries=[s for s in deleted_summaries if s.kind == "diary" and s.date == day],
        pending_ids=diary.list_pending_entries(),
        previous_day=max((other for other in entry_days if other < day), default=None),
        next_day=min((other for other in entry_days if other > day), default=None),
    )


def _get_search_route(query: str) -> str:
    return f"diary/search/{quote(query, safe='')}"


def _render_search(context: RequestContext, query: str, offset: int) -> UiResponse:
    diary = create_diary(context)
    match_count = diary.count_matches(query)
    offset = offset if offset < match_count else 0
    return _render_view(
        context,
        "search",
        query=query,
        results=diary.search(query, offset, SEARCH_PAGE_SIZE),
        match_count=match_count,
        offset=offset,
        page_size=SEARCH_PAGE_SIZE,
    )


def _render_overview(context: RequestContext) -> UiResponse:
    diary = create_diary(context)
    place_counts = Counter(entry.place.short_label for entry in diary.calendar() if entry.place)
    return _render_view(
        context,
        "overview",
        years=sorted({month.year for month in diary.list_months()}, reverse=True),
        trips=diary.list_trips(),
        label_groups=[
            ("person", "People", diary.count_labels("people")),
            ("tag", "Tags", diary.count_labels("tags")),
            ("place", "Places", dict(place_counts.most_common())),
        ],
    )


def _render_month(context: RequestContext, month: dt.date) -> UiResponse:
    diary = create_diary(context)
    first_weekday, day_count = calendar.monthrange(month.year, month.month)
    days = [month.replace(day=index + 1) for index in range(day_count)]
    has_neighbors = is_plausible_date(month)  # Years 1 and 9999 would overflow.
    return _render_view(
        context,
        "month",
        days=days,
        first_weekday=first_weekday,
        entries={entry.date: entry for entry in reversed(diary.calendar(days[0], days[-1]))},
        weekday_names=list(calendar.day_abbr),
        months=diary.list_months(),
        previous_month=has_neighbors and days[0] - dt.timedelta(days=1),
        next_month=has_neighbors and days[-1] + dt.timedelta(days=1),
        today=dt.date.today(),
        trips=[t for t in diary.list_trips() if t.first <= days[-1] and t.last >= days[0]],
        anniversaries=diary.on_this_day(dt.date.today()),
        format_labels=_FORMAT_LABELS,
    )


def _render_view(
    context: RequestContext,
    view_name: Literal["month", "day", "search", "swap", "undated", "overview"],
    query: str = "",
    **values: object,
) -> UiResponse:
    html = context.render(
        f"diary-{view_name}",
        diary=create_diary(context),
        format_long_date=format_long_date,
        format_label_query=format_label_query,
        get_search_route=_get_search_route,
        text_mode_labels=_TEXT_MODE_LABELS,
        source_labels=SOURCE_LABELS,
        query=query,
        **values,
    )
    return UiResponse({"diary": html})


ACTIONS: list[Action] = [
    show_diary,
    open_day,
    open_month,
    search_diary,
    gather_entries,
    gather_year,
]
