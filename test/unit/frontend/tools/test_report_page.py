"""The report in headless Chromium, worked with a mouse and keys."""

import dataclasses
import json
import re

import nki
import numpy as np
import pytest
from xdsl.dialects.builtin import StringAttr

import report_helpers
from browser import chromium, find_chromium
from long_kernels import repeated
from nki_frontend.tools.report import report_html
from nki_interpreter.timing import RunTimeFacts
from nki_interpreter.timing.timeline import timeline
from report_helpers import MARKUP, function_of, line_of, placed, traced

pytestmark = pytest.mark.skipif(not find_chromium(), reason="Chromium is not installed")

FINDING = nki.Finding(
    "uninitialized-read",
    "warning",
    f"it reads {MARKUP}",
    report_helpers.__file__,
    line_of("nl.exp"),
    (nki.Note(report_helpers.__file__, line_of("product ="), "made <i>here</i>"),),
    tile="product",
    fix="write <u>it</u>",
)


@pytest.fixture(scope="module")
def tab():
    with chromium() as tab:
        yield tab


@pytest.fixture
def show(tab, tmp_path):
    def show(function, findings=()):
        path = tmp_path / "report.html"
        path.write_text(report_html(function, RunTimeFacts(), findings), encoding="utf-8")
        tab.open(path)
        tab.value("ready")
        return timeline(function, RunTimeFacts()) if tab.value("content.total") else None

    yield show
    tab.resize(1400, 860)
    assert tab.complaints() == []
    requests = tab.events("Network.requestWillBeSent")
    assert [request["type"] for request in requests] == ["Document"]


def text_of(tab, selector):
    return tab.value(f"document.querySelector({json.dumps(selector)}).textContent")


def click_on(tab, selector, text=""):
    tab.click(
        *tab.value(f"""(() => {{
          const all = [...document.querySelectorAll({json.dumps(selector)})];
          const found = all.find((one) => one.textContent.includes({json.dumps(text)}));
          found.scrollIntoView({{block: "nearest"}});
          const box = found.getBoundingClientRect();
          return [box.left + 8, box.top + 8];
        }})()""")
    )


def on_screen(tab, chart, seconds, y):
    box = f"charts.{chart}.canvas.getBoundingClientRect()"
    return tab.value(f"[{box}.left + charts.{chart}.xOf({seconds * 1e12}), {box}.top + {y}]")


def lane_y(engine):
    return f"content.lanes.find((lane) => laneName(lane) == '{engine}').top + 6"


def colour_at(tab, chart, seconds, y):
    x = f"charts.{chart}.xOf({seconds * 1e12})"
    pixel = tab.value(f"paint(), [...charts.{chart}.pen.getImageData({x}, {y}, 1, 1).data]")
    return "#" + bytes(pixel[:3]).hex()


def middle_of(timed, engine, number):
    event = np.flatnonzero(timed.engine == timed.engines.index(engine))[number]
    return (timed.start[event] + timed.end[event]) / 2


def test_names_messages_and_source_stay_text(tab, show):
    function = function_of(placed())
    function.sym_name = StringAttr(MARKUP)
    show(function, [FINDING, dataclasses.replace(FINDING, file=MARKUP)])
    assert tab.value("document.title") == text_of(tab, "h1") == MARKUP
    for text in (FINDING.message, FINDING.fix, "made <i>here</i>"):
        assert text in text_of(tab, "#list")
    assert "# </script><b>bold</b>" in text_of(tab, "#source")
    assert MARKUP in tab.value("[...document.querySelectorAll('.file')].map((f) => f.textContent)")
    click_on(tab, "#tabs button", "Tiles")
    click_on(tab, ".entry", MARKUP)
    assert MARKUP in text_of(tab, "#details")
    assert tab.value("document.querySelectorAll('img, b, i, u').length") == 0


def test_the_panels_lead_to_each_other(tab, show):
    timed = show(function_of(placed()), [FINDING])
    product, exp = middle_of(timed, "tensor", 0), middle_of(timed, "scalar", 0)
    bright = colour_at(tab, "timeline", product, lane_y("tensor"))
    assert bright == tab.value("content.engines.find(({name}) => name == 'tensor').colour")

    tab.click(*on_screen(tab, "timeline", exp, lane_y("scalar")))
    assert "nl.exp" in text_of(tab, ".line.chosen")
    assert "waited for nc_matmul" in text_of(tab, "#details")
    assert colour_at(tab, "timeline", product, lane_y("tensor")) != bright
    click_on(tab, "#details .link", "nc_matmul")
    assert "nc_matmul" in text_of(tab, ".line.chosen")

    tab.press("0")
    life = next(life for life in timed.tiles if life.op.label == "product")
    in_bank = f"charts.psum.yOf({life.byte + 1024})"
    point = on_screen(tab, "psum", (life.start + life.end) / 2, in_bank)
    tab.mouse("mouseMoved", *point)
    assert "product: 128x512 float32" in text_of(tab, "#tooltip")
    tab.click(*point)
    assert "product =" in text_of(tab, ".line.chosen")
    assert f"PSUM bank {life.byte // 2048}" in text_of(tab, "#details")

    click_on(tab, ".line", "nc_matmul")
    assert "executed instructions: 4" in text_of(tab, "#details")
    assert colour_at(tab, "timeline", product, lane_y("tensor")) == bright

    click_on(tab, ".entry")
    assert "nl.exp" in text_of(tab, ".line.chosen")
    assert "product =" in text_of(tab, ".line.related")
    assert text_of(tab, "#details").endswith("Tiles: product")
    tab.press("Escape")
    assert tab.value("document.querySelectorAll('.chosen').length") == 0


def test_a_long_run_is_summed_up_and_can_be_zoomed_to_one_instruction(tab, show):
    timed = show(function_of(repeated(placed(), 500)))
    starts = timed.explanation.schedule.start
    assert tab.value("events.start.reduce((a, b) => a + b)") == starts.sum()
    inked = """(chart, colour) => {
      const { pen, canvas } = charts[chart];
      const { buffer } = pen.getImageData(0, 0, canvas.width, canvas.height).data;
      return new Uint32Array(buffer).filter((pixel) => pixel == packedColour(colour, 1)).length;
    }"""
    area = tab.value("charts.timeline.width * content.lanes[0].height")
    tensor = tab.value(f"({inked})('timeline', engineColour(content.lanes[0].engine))")
    busy = timed.estimate.busy["tensor"] / timed.estimate.seconds
    assert tensor / area == pytest.approx(busy, abs=0.06)
    used, unused = (
        colour_at(tab, "psum", timed.estimate.seconds * 0.43, f"charts.psum.yOf({byte})")
        for byte in (1024, 16384 - 1024)
    )
    assert used != unused

    target = middle_of(timed, "scalar", 1001)
    for _ in range(2):
        x, y = on_screen(tab, "timeline", target, lane_y("scalar"))
        tab.mouse("mouseWheel", x, y, deltaX=0, deltaY=-900)
        tab.value("new Promise(requestAnimationFrame)")
    assert tab.value("content.total / (view.to - view.from)") > 300
    x, y = on_screen(tab, "timeline", target, lane_y("scalar"))
    tab.mouse("mousePressed", x, y, button="left")
    tab.mouse("mouseMoved", x + 40, y, button="left")
    tab.mouse("mouseReleased", x + 40, y, button="left")
    tab.click(x + 40, y)
    chosen = tab.value("(events.start[selection.event] + events.end[selection.event]) / 2e12")
    assert chosen == pytest.approx(target)


def is_in_view(tab, selector):
    return tab.value(f"""(() => {{
      const box = document.querySelector({json.dumps(selector)}).getBoundingClientRect();
      const seen = document.elementFromPoint(box.left + 8, (box.top + box.bottom) / 2);
      return Boolean(seen?.closest({json.dumps(selector)}));
    }})()""")


def bright_tiles(tab):
    places = "[...charts.sbuf.places, ...charts.psum.places].filter(isBrightPlace)"
    made = "content.sites[content.tiles[tile].sites[0]].line"
    return set(map(tuple, tab.value(f"{places}.map(({{tile, core}}) => [{made}, core])")))


def test_each_stall_leads_to_its_own_instruction_and_cause(tab, show):
    timed = show(function_of(placed(cores=2)))
    stalls = timed.estimate.stalls
    assert {stall.core for stall in stalls} == {0, 1}
    click_on(tab, "#tabs button", "Stalls")
    for number, stall in enumerate(stalls):
        tab.value(f"document.querySelectorAll('.entry')[{number}].click()")
        assert text_of(tab, ".line.chosen .number") == str(stall.line)
        assert tab.value("byId('core').value") == str(stall.core)
        assert f"{stall.core}: {stall.engine}, " in text_of(tab, "#details")
        if awaited := re.search(r"\w+ at \S+", stall.cause):
            assert awaited[0] in text_of(tab, "#details")
        else:
            assert f"on {stall.core}: gpsimd" in text_of(tab, "#details")


def test_a_finding_shows_its_tile_on_its_core_and_its_line_in_a_low_window(tab, show):
    kernel, x = report_helpers.one_core_forgets[2], nki.TensorSpec((2, 128, 512), np.float32)
    tab.resize(1280, 600)
    show(function_of(kernel.trace(x).lower()), nki.check(kernel)(x).errors)
    assert text_of(tab, "#figures").startswith("Errors1Warnings0")
    tab.value("showTimes(0, 1e4); byId('source').scrollTop = 0")
    click_on(tab, ".entry")
    assert bright_tiles(tab) == {(line_of("the second of that name"), 1)}
    assert tab.value("view.to") > 1e4
    assert is_in_view(tab, ".line.chosen")
    assert is_in_view(tab, "#sbuf")


def test_a_long_file_name_leaves_room_on_a_phone(tab, show):
    tab.resize(390, 700)
    show(function_of(placed()), [dataclasses.replace(FINDING, file="long_name_" * 12 + ".py")])
    assert tab.value("document.querySelector('.entry > div').offsetWidth") > 300
    assert tab.value("document.documentElement.scrollWidth") <= 390
    click_on(tab, ".entry")
    assert is_in_view(tab, ".line.chosen")


def test_lines_instructions_and_tiles_are_reached_by_keys(tab, show):
    show(function_of(placed()))

    def tab_to(name):
        for _ in range(40):
            tab.press("Tab", windowsVirtualKeyCode=9)
            if tab.value("document.activeElement.id") == name:
                return
        pytest.fail(f"Tab does not reach {name}")

    tab_to("timeline")
    for key in ("ArrowDown", "ArrowRight"):
        tab.press(key)
    assert tab.value("selection.event") == 1
    assert "nc_matmul" in text_of(tab, ".line.chosen")
    tab.press("Enter")
    assert tab.value("selection.event == events.cause[1]")
    tab_to("psum")
    tab.press("ArrowUp")
    assert "product =" in text_of(tab, ".line.chosen")
    tab_to("source")
    for key in ("ArrowDown", "Enter"):
        tab.press(key)
    assert text_of(tab, "#details").startswith("nc_matmul(")


def test_findings_are_shown_for_a_program_that_cannot_be_timed(tab, show):
    show(function_of(traced()), [dataclasses.replace(FINDING, severity="error")])
    assert "no timeline" in text_of(tab, "#failure")
    click_on(tab, ".entry")
    assert "nl.exp" in text_of(tab, ".line.chosen")


@pytest.mark.parametrize(("size", "part"), [((1280, 330), ""), ((900, 500), " > .link")])
def test_a_stall_brings_its_line_into_a_low_window(tab, show, size, part):
    """A narrow page has room for the chart or the line, and the stall's place leads to the line."""
    timed = show(function_of(placed(cores=2)))
    tab.resize(*size)
    click_on(tab, "#tabs button", "Stalls")
    for number in (0, len(timed.estimate.stalls) - 1):
        click_on(tab, f".entry:nth-child({number + 1}){part}")
        assert is_in_view(tab, ".line.chosen")
