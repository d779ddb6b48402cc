"""The web page in headless Chromium, on the demo's catalog."""

import base64
import functools
import http.server
import io
import os
import shutil
import threading
from contextlib import ExitStack, closing

import numpy as np
import pillow_heif
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from packshot.client.synthetic import encode, packshot, photo_of, product_name
from packshot.cluster.access import Access
from packshot.cluster.front import Front
from packshot.cluster.served import ServedCoordinator
from packshot.proto.requests import CatalogOptions, NewImage

SEARCH_KEY, WRITE_KEY = "s" * 16, "w" * 16
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
MARKUP = '<img src=x onerror="document.title=1"><b>'

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("no chromium on PATH or in CHROMIUM")
    quiet = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with (
        sync_playwright() as playwright,
        closing(
            playwright.chromium.launch(executable_path=program, args=[*quiet, "--no-proxy-server"])
        ) as it,
    ):
        yield it


@pytest.fixture(scope="module")
def catalog(browser, tmp_path_factory):
    """The 24 products of `packshot demo`."""
    folder = tmp_path_factory.mktemp("demo")
    with closing(ServedCoordinator.local(folder, CatalogOptions(model="none"))) as opened:
        for seed in range(24):
            opened.add(id_of(seed), [NewImage(encode(packshot(seed)))], {}, False)
        yield opened


@pytest.fixture
def visit(browser, catalog):
    """Opens the page of a new server. No script may fail, break the page's policy or call elsewhere."""
    faults = []
    with ExitStack() as stack:

        def opened(access=None, **device):
            front = Front(catalog, access or Access(), 0, 0)
            stack.callback(front.stop)
            page = stack.enter_context(closing(browser.new_context(**device))).new_page()
            page.set_default_timeout(60_000)
            page.on("pageerror", lambda error: faults.append(error))
            page.on("console", lambda line: "Security Policy" in line.text and faults.append(line.text))
            page.on("request", lambda request: front.url not in request.url and faults.append(request.url))
            page.goto(front.url)
            return page

        yield opened
    assert not faults


def id_of(seed):
    return product_name(seed).lower().replace(" ", "-")


def as_file(content):
    return {"name": "image", "mimeType": "application/octet-stream", "buffer": content}


def wait_for_pictures(page):
    expect(page.locator("img.packshot:not([src]):visible")).to_have_count(0)
    page.evaluate("Promise.all([...document.querySelectorAll('img[src]')].map(image => image.decode()))")


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def heic(image):
    file = io.BytesIO()
    pillow_heif.from_pillow(image).save(file, quality=70, enc_params={"preset": "ultrafast"})
    return file.getvalue()


def test_outlines_lie_on_the_product_whatever_the_file(visit):
    page = visit(**PHONE)
    shot = photo_of(packshot(5), 1, size=(1100, 1460))
    turned = shot.jpeg(orientation=6), encode(shot.image, "WEBP", orientation=8), heic(shot.image)
    for content in turned:
        with page.expect_response("**/v1/search*"):
            page.set_input_files("#camera", as_file(content))
        expect(page.locator(".found .id")).to_have_text([id_of(5)])
        on_screen = page.locator("polygon").evaluate(
            "it => [...it.points].map(p => p.matrixTransform(it.getScreenCTM())).map(p => [p.x, p.y])"
        )
        photo = page.locator("#photo").bounding_box()
        scale = np.array(shot.image.size) / (photo["width"], photo["height"])
        assert np.abs((np.array(on_screen) - (photo["x"], photo["y"])) * scale - shot.corners).max() < 30
        shown = Image.open(io.BytesIO(page.locator("#photo").screenshot()))
        small = [np.asarray(each.convert("RGB").resize((16, 16)), float) for each in (shown, shot.image)]
        assert np.abs(small[0] - small[1]).mean() < 6 and fits_the_screen(page)


def test_dropping_and_pasting(visit):
    def hand_over(event, content):
        page.evaluate(
            """([kind, content]) => {
                const data = new DataTransfer();
                data.items.add(new File([Uint8Array.from(atob(content), c => c.charCodeAt(0))], "photo"));
                const options = {bubbles: true, dataTransfer: data, clipboardData: data};
                document.body.dispatchEvent(new (kind == "drop" ? DragEvent : ClipboardEvent)(kind, options));
            }""",
            [event, base64.b64encode(content).decode()],
        )

    page = visit()
    hand_over("drop", photo_of(packshot(11), 2).jpeg())
    expect(page.locator(".found .id")).to_have_text([id_of(11)])
    expect(page.locator(".found .confidence")).to_contain_text("%")
    expect(page.locator("#timings")).to_contain_text("decode")
    hand_over("paste", photo_of(packshot(29), 4).jpeg())
    expect(page.locator(".verdict")).to_have_text("No match")
    expect(page.locator("polygon")).to_have_count(0)
    hand_over("drop", b"a letter")
    expect(page.locator("#error")).to_contain_text("Not an image")


def test_all_objects(visit):
    """`make screenshot` takes the picture for the docs from here."""
    page = visit(viewport={"width": 1232, "height": 790})
    with page.expect_response("**/v1/search*"):
        page.set_input_files("#choose", as_file(encode(side_by_side((5, 11, 14)))))
    page.get_by_label("All objects").check()
    expect(page.locator("polygon")).to_have_count(3)
    assert set(page.locator(".found .id").all_inner_texts()) == {id_of(seed) for seed in (5, 11, 14)}
    wait_for_pictures(page)
    if path := os.environ.get("PACKSHOT_SCREENSHOT"):
        page.screenshot(path=path, quality=88, animations="disabled")


def side_by_side(seeds):
    """Three packs on an otherwise empty table."""
    table = photo_of(packshot(29), 3, share=0.0001, size=(1200, 860), clutter=0).image
    for place, seed in enumerate(seeds):
        pack = packshot(seed).convert("RGBA")
        pack.thumbnail((285, 420))
        pack = pack.rotate((12, -9, 16)[place], Image.Resampling.BICUBIC, expand=True)
        table.paste(
            pack, (225 + 375 * place - pack.width // 2, (380, 500, 390)[place] - pack.height // 2), pack
        )
    return table


def test_adding_and_browsing_keep_text_as_text(visit, catalog):
    page, product_id = visit(**PHONE), f"zz/{MARKUP * 3}?#緑茶"
    page.get_by_role("link", name="Catalog").click()
    expect(page.locator("#products li")).to_have_count(24)
    expect(page.locator("#next")).to_be_disabled()
    page.get_by_role("button", name="Add a product").click()
    page.get_by_label("Product id").fill(product_id)
    page.get_by_label("Value").fill(MARKUP)
    for content in (b"a letter", encode(packshot(40))):
        page.get_by_label("Pictures").set_input_files(as_file(content))
        page.get_by_role("button", name="Add", exact=True).click()
        expect(page.locator("#add-error" if content == b"a letter" else "#added")).to_be_visible()
    assert catalog.get(product_id).metadata == {"title": MARKUP}

    page.get_by_role("button", name="Next").click()
    expect(page.locator("#products .caption")).to_have_text([product_id + MARKUP])
    page.locator("#products .card").click()
    expect(page.locator("#product-dialog dd")).to_have_text([MARKUP])
    wait_for_pictures(page)
    page.get_by_role("button", name="Close").click()
    assert fits_the_screen(page)
    page.get_by_role("button", name="Previous").click()
    expect(page.locator("#products li")).to_have_count(24)
    page.set_input_files("#choose", as_file(photo_of(packshot(40), 1).jpeg()))
    expect(page.locator(".found .caption")).to_have_text([product_id + MARKUP])
    assert page.locator("b").count() == 0 and page.title() == "Packshot"
    catalog.delete(product_id)


def test_the_page_asks_for_the_key_that_it_needs(visit, catalog):
    def answer(question, key):
        expect(page.get_by_role("dialog", name=question)).to_be_visible()
        page.locator("#key").fill(key)
        page.keyboard.press("Enter")

    page = visit(Access(search_key=SEARCH_KEY, write_key=WRITE_KEY))
    answer("This server needs a key", "a guess")
    answer("That key is wrong", SEARCH_KEY)
    expect(page.locator("#stats")).to_contain_text("24 products")
    page.get_by_role("link", name="Catalog").click()
    expect(page.locator("#products img[src]")).to_have_count(24)
    page.get_by_role("button", name="Add a product").click()
    page.get_by_label("Product id").fill("new")
    page.get_by_label("Pictures").set_input_files(as_file(encode(packshot(41))))
    page.get_by_role("button", name="Add", exact=True).click()
    answer("This needs the write key", WRITE_KEY)
    expect(page.locator("#added")).to_have_text("Saved new, with 1 picture.")
    assert catalog.delete("new")


def test_another_sites_page_gets_nothing(browser, catalog, tmp_path):
    (tmp_path / "pack.jpg").write_bytes(encode(packshot(42)))
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with ExitStack() as stack:
        front = Front(catalog, Access(), 0, 0)
        stack.callback(front.stop)
        site = stack.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), files))
        threading.Thread(target=site.serve_forever, daemon=True).start()
        stack.callback(site.shutdown)
        page = stack.enter_context(closing(browser.new_context())).new_page()
        page.goto(f"http://127.0.0.1:{site.server_port}/")
        page.evaluate(
            """async url => {
                const body = await (await fetch("pack.jpg")).blob();
                await Promise.allSettled([
                    fetch(`${url}/v1/products?product_id=foreign`, {method: "POST", mode: "no-cors", body}),
                    fetch(`${url}/v1/products`),
                    new Promise(onload => document.body.append(
                        Object.assign(document.createElement("iframe"), {src: url, onload}))),
                ]);
            }""",
            front.url,
        )
    refused = {"protocol": "http", "operation": "other", "code": "PERMISSION_DENIED"}
    assert front.metrics.registry.get_sample_value("packshot_requests_total", refused) == 3
    assert catalog.get("foreign") is None
