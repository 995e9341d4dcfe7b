// The figures at the top, the details of the selection, and the lists.

const ENTRIES_AT_ONCE = 200;

const siteLink = (site) =>
  button("link", placeName(site), () => {
    select(siteSelection(site));
    showChosenLine();
  });
const tileLink = (tile) => button("link", content.tiles[tile].name, () => selectTile(tile));
const joined = (parts) => parts.flatMap((part, index) => (index ? [", ", part] : [part]));
const paragraph = (...parts) => element("p", "", ...parts);
const strong = (text) => element("strong", "", text);

// Messages put names between backticks.
function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, i) => (i % 2 ? element("code", "name", part) : part));
}

function showFigures() {
  byId("subtitle").textContent = content.subtitle;
  const counts = Object.entries({ Errors: "error", Warnings: "warning" }).map(([name, severity]) => {
    const count = content.findings.filter(({ tag }) => tag === severity).length;
    return [name, formatCount(count), count ? severity : ""];
  });
  const verdict = content.isChecked ? counts : [["Errors", "not checked"]];
  for (const [name, value, kind] of [...verdict, ...content.figures]) {
    byId("figures").append(element("div", "", element("dt", "", name), element("dd", kind, value)));
  }
}

const eventLink = (text, event) => button("link", text, () => goToEvent(event));

function eventDetails(event) {
  const { name, operands, sites } = content.ops[events.op[event]];
  const cause = events.cause[event];
  const second = paragraph(`${laneName(laneOf(event))}, ${timesOf(events, event)}.`);
  if (cause >= 0) {
    const awaited = content.ops[events.op[cause]];
    const link = eventLink(`${awaited.name} at ${placeName(awaited.sites[0])}`, cause);
    const lane = laneName(laneOf(cause));
    second.append(` ${content.waits[events.reason[event]]} `, link, ` on ${lane}.`);
  }
  return [paragraph(strong(name), `(${operands}) at `, ...joined(sites.map(siteLink))), second];
}

function tileDetails(tile, life) {
  const { name, type, sites } = content.tiles[tile];
  const places = content.places.filter((place) => place.tile === tile);
  const place = places.find(({ first, last }) => first <= life && life < last);
  const count = places.reduce((sum, { first, last }) => sum + last - first, 0);
  const summary = place
    ? `${addressOf(place)}; held for ${timesOf(lives, life)}.`
    : `Instances: ${formatCount(count)}. Addresses: ${formatCount(places.length)}.`;
  const head = [swatch(tileColour(tile)), strong(name), `: ${type}${spillNote(tile)}, made at `];
  return [paragraph(...head, ...joined(sites.map(siteLink))), paragraph(summary)];
}

function siteDetails(site) {
  const { costs, count } = content.sites[site];
  const busy = costs.map(([engine, time]) => `${content.engines[engine].name} ${formatTime(time)}`);
  const first = events.op.findIndex((op) => selection.ops[op]);
  const head = paragraph(strong(placeName(site)));
  if (count) head.append(` ${busy.join(", ")}; executed instructions: ${formatCount(count)}.`);
  if (first >= 0) head.append(" ", eventLink("Go to one", first));
  const tiles = [...selection.tiles.keys()].filter((tile) => selection.tiles[tile]).slice(0, 20);
  return tiles.length ? [head, paragraph("Tiles: ", ...joined(tiles.map(tileLink)))] : [head];
}

function details() {
  if (!selection) {
    return [element("p", "faint", "Select an instruction, a tile, a line or an entry of a list.")];
  }
  if (selection.event !== undefined) return eventDetails(selection.event);
  if (selection.tile !== undefined) return tileDetails(selection.tile, selection.life);
  return siteDetails(selection.site);
}

// Scrolls the page to the chart that shows the selection. On a narrow page only one panel fits.
function showSelection() {
  const isEvent = selection.event !== undefined;
  const map = [charts.sbuf, charts.psum].find((chart) => chart.places.some(isBrightPlace));
  (isEvent ? charts.timeline : map)?.canvas.scrollIntoView({ block: "nearest" });
  if (!isEvent || getComputedStyle(byId("side")).position === "sticky") showChosenLine();
}

function listRow(tag, body, site, action) {
  const link = button("link", placeName(site), () => {
    row.click();
    showChosenLine();
  });
  const row = element("div", "entry", tag, body, link);
  row.addEventListener("click", () => {
    action();
    row.classList.add("chosen");
    showSelection();
  });
  return row;
}

function entryRow(entry) {
  const body = element("div", "", paragraph(...withCode(entry.message)));
  if (entry.cost) body.append(paragraph(entry.cost));
  if (entry.advice) body.append(element("p", "faint", ...withCode(entry.advice)));
  for (const { site, message } of entry.notes) {
    body.append(element("p", "faint", siteLink(site), " ", ...withCode(message)));
  }
  const severity = ["error", "warning"].includes(entry.tag) ? entry.tag : "";
  return listRow(element("span", severity, entry.tag), body, entry.site, () => selectEntry(entry));
}

function tileRow(tile) {
  const { name, type, space, bytes } = content.tiles[tile];
  const about = element("span", "faint", ` ${type} in ${space.toUpperCase()}${spillNote(tile)}`);
  const body = paragraph(swatch(tileColour(tile)), strong(name), about);
  const size = element("span", "", formatBytes(bytes));
  return listRow(size, body, homeOf(tile), () => selectTile(tile));
}

function appendRows(items, makeRow, from) {
  const to = from + ENTRIES_AT_ONCE;
  byId("list").append(...items.slice(from, to).map(makeRow));
  if (to >= items.length) return;
  const more = button("link empty", `Show more of the other ${items.length - to}`, () => {
    more.remove();
    appendRows(items, makeRow, to);
    byId("list").children[to].lastChild.focus();
  });
  byId("list").append(more);
}

function showLists() {
  const bySize = (a, b) => content.tiles[b].bytes - content.tiles[a].bytes;
  const lists = [
    ["Findings", content.findings, entryRow],
    ["Advice", content.advice, entryRow],
    ["Stalls", content.stalls, entryRow],
    ["Spills", content.spills, entryRow],
    ["Tiles", [...content.tiles.keys()].sort(bySize), tileRow],
    ["Remarks", content.remarks, entryRow],
  ];
  const isUnchecked = (items) => items === content.findings && !content.isChecked;
  const tabs = lists.map(([name, items, makeRow], index) =>
    button("", isUnchecked(items) ? "Not checked" : `${name} ${formatCount(items.length)}`, () => {
      tabs.forEach((tab, other) => tab.setAttribute("aria-selected", other === index));
      byId("list").replaceChildren();
      const absence = isUnchecked(items)
        ? "This kernel was not checked. Pass the result of nki.check to report()."
        : `No ${name.toLowerCase()}.`;
      if (!items.length) byId("list").append(element("p", "empty", absence));
      appendRows(items, makeRow, 0);
    }),
  );
  for (const tab of tabs) tab.setAttribute("role", "tab");
  byId("tabs").append(...tabs);
  tabs[Math.max(lists.findIndex(([, items]) => items.length), 0)].click();

  selectionListeners.push(() => {
    byId("list").querySelector(".chosen")?.classList.remove("chosen");
    const hadFocus = byId("details").contains(document.activeElement);
    byId("details").replaceChildren(...details());
    if (hadFocus) byId("details").focus();
  });
  byId("details").replaceChildren(...details());
}
