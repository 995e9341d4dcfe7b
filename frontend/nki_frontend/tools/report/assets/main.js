// Puts the page together.

const charts = {};

function offerChoice(id, choices, choose) {
  const menu = byId(id);
  menu.append(...choices.map(([text, value]) => new Option(text, value)));
  menu.hidden = false;
  menu.addEventListener("change", () => {
    choose(Number(menu.value));
    requestPaint();
  });
}

function offerMemoryFilters() {
  const { cores, partitions, quadrant, places } = content;
  if (cores > 1) {
    const choices = Array.from({ length: cores }, (_, core) => [`Core ${core}`, core]);
    offerChoice("core", choices, (core) => (memoryFilter.core = core));
  }
  if (places.some((place) => place.partition > 0)) {
    const bands = Array.from({ length: partitions / quadrant }, (_, band) => [
      `Partitions ${band * quadrant}–${(band + 1) * quadrant - 1}`,
      band,
    ]);
    const choices = [["All partitions", -1], ...bands];
    offerChoice("partitions", choices, (band) => (memoryFilter.band = band));
  }
}

function listenToControls() {
  const pan = (share) => {
    const shift = (view.to - view.from) * share;
    showTimes(view.from + shift, view.to + shift);
  };
  const keys = {
    "+": () => zoom(1 / 2),
    "=": () => zoom(1 / 2),
    "-": () => zoom(2),
    0: () => {
      Object.assign(charts.sbuf, { low: 0, high: charts.sbuf.size });
      showTimes(0, content.total);
    },
    ArrowLeft: () => pan(-1 / 5),
    ArrowRight: () => pan(1 / 5),
    Escape: () => select(null),
  };
  byId("zoom-in").addEventListener("click", keys["+"]);
  byId("zoom-out").addEventListener("click", keys["-"]);
  byId("zoom-all").addEventListener("click", keys[0]);
  addEventListener("keydown", (event) => {
    const isForTheBrowser = event.ctrlKey || event.metaKey || event.altKey;
    if (!isForTheBrowser && event.target.tagName !== "SELECT") keys[event.key]?.();
  });
  new ResizeObserver(requestPaint).observe(byId("charts"));
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", requestPaint);
}

function showFailure(message) {
  byId("failure").textContent = message;
  byId("failure").hidden = false;
}

async function start() {
  showFigures();
  if (content.failure) showFailure(content.failure);
  document.querySelector("main").classList.toggle("untimed", content.lanes.length === 0);
  await loadColumns();
  new SourceListing();
  showLists();
  charts.timeline = new TimelineChart();
  charts.sbuf = new MemoryChart("sbuf", 200);
  charts.psum = new MemoryChart("psum", 116);
  offerMemoryFilters();
  listenToControls();
  paint();
}

const ready = start();
ready.catch((error) => showFailure(`This browser cannot show the report: ${error}`));
