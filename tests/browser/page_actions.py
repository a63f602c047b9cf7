"""User interactions and test controls that several browser tests share."""

import threading

from playwright.sync_api import expect

from storybook.jobs.context import raise_if_cancelled


def add_photos(page, files):
    initial_count = page.locator("#photos li").count()
    page.set_input_files("#photo-files", files)
    expect(page.locator("#photos li")).to_have_count(initial_count + len(files))
    expect(page.locator("body.adding-photos")).to_have_count(0)


def click_write(page):
    page.get_by_role("button", name="Write my book").click()


def wait_for_job_completion(page, timeout=20_000):
    expect(page.locator(".progress-toast, body.refreshing")).to_have_count(0, timeout=timeout)


def write_book(page, files):
    add_photos(page, files)
    click_write(page)
    expect(page.locator(".book-page")).not_to_have_count(0)
    wait_for_job_completion(page)


def get_page_field(page, number):
    return page.get_by_label(f"Text of page {number}", exact=True)


def get_page_texts(page):
    return page.locator(".page-text").all_inner_texts()


def open_menu(page, label):
    page.get_by_label(label, exact=True).click()
    return page.locator("details.menu[open]")


def select_download_format(page, format_name):
    page.locator("summary", has_text="Download").click()
    page.get_by_role("combobox", name="Format", exact=True).select_option(format_name)


def download_book(page, format_name):
    select_download_format(page, format_name)
    with page.expect_download() as download:
        page.get_by_role("button", name="Make the file").click()
    return download.value


def count_loaded_pictures(page):
    images = page.locator(".page-side > img").all()
    for image in images:
        image.scroll_into_view_if_needed()
        expect(image).not_to_have_js_property("naturalWidth", 0)
    return len(images)


def fail_requests(page, action_name):
    """Abort the requests for `action_name` until `page.unroute_all()`."""

    def handle_route(route):
        is_match = route.request.post_data_json["fn_name"] == action_name
        return route.abort() if is_match else route.continue_()

    page.route("**/component_server/", handle_route)


def block_writer(engine):
    """Make `engine` wait, cancellably, until the returned event is set."""
    is_released = threading.Event()
    generate_stream = engine.generate_stream

    def generate_when_released(*arguments):
        while not is_released.wait(0.02):
            raise_if_cancelled()
        yield from generate_stream(*arguments)

    engine.generate_stream = generate_when_released
    return is_released
