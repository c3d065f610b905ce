// How one node's answers came about: a window's life in slow motion, over a chart of them all.

import { drawChart, windowAt } from "./chart.js";
import { $, address, ask, chosenNode, counted, fill, fillFacts, go, host, make, moment } from "./common.js";
import { grouped, percent, place, remember, setImage, setText } from "./common.js";

export const PERIOD_MS = 300;
const STEP_MS = 110; // a window lives for milliseconds, so its steps are shown in slow motion
const PLAY_MS = 1400;
const TILE_PX = 84;

let source = ""; // the run, node and visit that the windows are of
let node = null;
let answer = null; // the server's last
let known = new Map(); // windows by id
let windows = []; // the same, oldest first
let chosen = null; // the id of the window on show; null follows the latest
let shown = {};
let player = null;

const bytes = (steps) => steps.reduce((sum, step) => sum + step.bytes, 0);
const position = () => (chosen === null ? windows.length - 1 : windows.indexOf(known.get(chosen)));
const atEnd = () => position() === windows.length - 1;
const nextRollback = () => windows.slice(position() + 1).find((window) => window.rolledBack);
// A finished run opens on what has most to show: a picture, then a rollback, then a sure answer.
const interest = ({ layers, rolledBack, last }) => 4 * Boolean(layers.length) + 2 * rolledBack + last.confidence;
const mostTelling = () => windows.toSorted((one, other) => interest(other) - interest(one))[0];
const frameOf = (window, layers) => layers && address("frame.png", { node, window: window.id, layers });
const firstPicture = (window) => Math.max(0, window.steps.findIndex((step) => step.kind === "layer"));
const isBlank = (event) => event.exit === 0 && !event.confidence;

export async function refresh(isStillWanted) {
  const { visit, window: id, step } = place();
  const name = visit ? place().node : (chosenNode()?.name ?? "");
  const wanted = JSON.stringify([host.run, name, visit]);
  const isNew = wanted !== source;
  if (isNew || !visit) {
    const fresh = await ask(address("windows", { node: name, visit, since: isNew ? 0 : answer.revision }));
    if (!isStillWanted()) return;
    if (isNew) [source, node, known, chosen, shown] = [wanted, name, new Map(), null, {}];
    absorb((answer = fresh));
  }
  if (isNew && known.has(id)) choose(known.get(id), step ? Number(step) : null);
  else if (isNew && (visit || host.finished)) choose(mostTelling());
  render();
}

function absorb({ windows: changed, oldest }) {
  for (const window of changed) {
    window.events = window.steps.filter((step) => step.kind !== "layer");
    window.layers = window.steps.filter((step) => step.kind === "layer");
    window.last = window.events.at(-1);
    window.rolledBack = window.events.some((event) => event.kind === "rollback");
    known.set(window.id, window);
  }
  for (const { id, key } of known.values()) if (key < oldest) known.delete(id);
  windows = [...known.values()].sort((one, other) => one.time - other.time || one.key - other.key);
}

function fillTiles(list, tiles) {
  const picture = () => make("span", "picture", Object.assign(new Image(), { alt: "" }));
  fill(list, tiles, () => make("li", "", make("button", "", picture(), make("small"))), (item, tile) => {
    const button = item.firstChild;
    setImage(button.querySelector("img"), tile.frame);
    Object.assign(button, { className: tile.tone ?? "", ariaCurrent: tile.current, onclick: tile.choose });
    button.disabled = !tile.choose;
    setText(button.lastChild, tile.text);
  });
}

function renderWindow(window, { losses = {}, offset_ms = null } = {}) {
  const past = window.steps.slice(0, shown.step + 1);
  const layers = past.filter((step) => step.kind === "layer");
  const event = past.findLast((step) => step.kind !== "layer") ?? window.events[0];

  setImage($("frame"), frameOf(window, layers.length));
  const caption = `layer ${layers.length} of ${window.of} · ${bytes(layers)} B`;
  setText($("frame-caption"), layers.length ? caption : "no layers: the node's answer alone");
  setText($("title"), `${node} · window ${event.window} · ${event.estimated ? "about " : ""}${moment(window.time)}`);
  const verdict = { speculate: "speculative", rollback: "rolled back", commit: `committed: ${event.reason}` };
  const [tone, label, words] = isBlank(event)
    ? ["blank", "blank frame", "too dark or too bright to judge"]
    : [event.kind, event.label, `${percent(event.confidence)}, ${verdict[event.kind]}`];
  $("answer").className = tone;
  setText($("label"), label);
  setText($("verdict"), words);
  fill($("life"), window.events.filter((each) => !isBlank(each)), () => make("li"), (item, each) => {
    item.className = `pill ${each.kind} ${each === event || past.includes(each) ? "" : "ahead"}`;
    setText(item, `${each.kind} ${each.label} · ${each.bytes} B`);
  });

  fillFacts($("facts"), {
    Voltage: event.volts === null ? "steady" : `${event.volts.toFixed(2)} V`,
    Exit: event.exit || "none",
    Level: event.level,
    Latency: `${Math.round(event.latency_ms)} ms`,
    "Link losses": Object.entries(losses).map(([what, count]) => `${count} ${what}`).join(", ") || "none",
    ...(offset_ms !== null && { "Clock offset": `${Math.round(offset_ms)} ms` }),
  });
  fillTiles($("layers"), Array.from({ length: window.of }, (_, at) => layerTile(window, at, layers.length)));
}

// The frame after one more layer, in the colour of any event that it caused.
function layerTile(window, index, layersShown) {
  if (index >= window.layers.length) return { tone: "unsent", text: "unsent" };
  const next = window.layers[index + 1];
  const step = (next ? window.steps.indexOf(next) : window.steps.length) - 1;
  const caused = window.steps.slice(window.steps.indexOf(window.layers[index]), step + 1);
  return {
    frame: frameOf(window, index + 1),
    text: `${bytes(window.layers.slice(0, index + 1))} B`,
    tone: (caused.find(({ kind }) => kind === "rollback") ?? caused.at(-1)).kind,
    current: index + 1 === layersShown,
    choose: () => choose(window, step),
  };
}

function renderHistory(window, state) {
  drawChart($("chart"), { windows, supply: answer.supply }, window);
  const tiles = Math.max(3, Math.floor($("nearby").clientWidth / TILE_PX));
  const first = Math.max(0, Math.min(windows.indexOf(window) - (tiles >> 1), windows.length - tiles));
  fillTiles($("nearby"), windows.slice(first, first + tiles).map((each) => ({
    frame: frameOf(each, each.layers.length),
    text: isBlank(each.last) ? "blank" : each.last.label,
    tone: each.rolledBack ? "rollback" : "",
    current: each === window,
    choose: () => choose(each),
  })));
  $("back").disabled = position() <= 0;
  $("forward").disabled = atEnd();
  $("rollback").disabled = !windows.some((each) => each.rolledBack);
  setText($("play"), player ? "Pause" : "Play");
  $("follow").ariaCurrent = chosen === null;
  const rolledBack = windows.filter((each) => each.rolledBack).length;
  const totals = `${counted(windows.length, "window")} of ${state?.model ?? node}, ${rolledBack} rolled back.`;
  setText($("totals"), answer.cut && !place().visit ? `${totals} ${limit()}` : totals);
}

const limit = () => `Earlier windows are not shown: the page holds ${grouped(answer.capacity)} for all nodes.`;

function whyNone() {
  if (place().visit) return "The page has no window of this visit.";
  if (answer.cut) return limit();
  return host.finished ? "The node gave no answer." : "Waiting for the first answer.";
}

function render() {
  if (!answer || $("windows").hidden) return;
  const notice = () => make("li", "", make("small"), make("small"), make("span"));
  fill($("notices"), answer.notices.toReversed(), notice, (item, { time, kind, text }) => {
    [moment(time), kind, text].forEach((value, index) => setText(item.children[index], value));
  });
  $("of-visit").hidden = !place().visit;
  setText($("no-windows"), whyNone());
  $("no-windows").hidden = windows.length > 0;
  const window = known.get(shown.id);
  $("window").hidden = $("history").hidden = !window;
  if (!window) return;
  const state = host.nodes.find(({ name }) => name === node);
  renderWindow(window, state);
  renderHistory(window, state);
}

// Shows a window from its first step on, or holds it at the step given.
function choose(window, step = null, isFinal = true) {
  if (!window) return;
  chosen = window.id;
  shown = { id: chosen, step: step ?? 0, held: step !== null };
  if (isFinal) remember({ tab: "windows", node, window: chosen, step });
  render();
}

// One beat of the slow motion. When following, a window finishes its steps before the latest takes its place.
function advance() {
  if (!known.has(chosen)) chosen = null;
  const window = known.get(shown.id);
  const latest = windows.at(-1);
  if (window && !shown.held && shown.step < window.steps.length - 1) shown.step += 1;
  else if (chosen !== null || !latest || latest === window) return;
  else if (window && !shown.rested) shown.rested = true; // one more beat on the commit
  else shown = { id: latest.id, step: firstPicture(latest) };
  render();
}

function setPlaying(playing) {
  clearInterval(player);
  const playNext = () => (atEnd() || $("windows").hidden ? setPlaying(false) : choose(windows[position() + 1]));
  player = playing ? setInterval(playNext, PLAY_MS) : null;
  if (playing && atEnd()) choose(windows[0]);
  render();
}

function point(event) {
  const window = windowAt($("chart"), { windows, supply: answer.supply }, event.offsetX);
  const { label, volts, exit } = window.last;
  const facts = [moment(window.time), label, volts !== null && `${volts.toFixed(2)} V`, exit && `exit ${exit}`];
  setText($("hover"), facts.filter(Boolean).join(" · "));
  $("hover").hidden = false;
  $("hover").style.setProperty("--at", `${(100 * event.offsetX) / $("chart").clientWidth}%`);
  // Browsers limit how often the address may change, so a drag is remembered only at its end.
  if (event.buttons || event.type === "pointerup") choose(window, window.steps.length - 1, !event.buttons);
}

const BUTTON_OF_KEY = { ArrowLeft: "back", ArrowRight: "forward", r: "rollback", p: "play", End: "follow" };
export const press = ({ key }) => $(BUTTON_OF_KEY[key])?.click();

$("back").onclick = () => choose(windows[position() - 1]);
$("forward").onclick = () => choose(windows[position() + 1]);
$("rollback").onclick = () => choose(nextRollback() ?? windows.find((window) => window.rolledBack));
$("play").onclick = () => setPlaying(!player);
$("follow").onclick = () => {
  chosen = null;
  shown.held = false;
  remember({ tab: "windows", window: null, step: null });
  setPlaying(false);
};
$("all-windows").onclick = () => go({ visit: null, window: null, step: null });
$("chart").onpointerdown = $("chart").onpointermove = $("chart").onpointerup = point;
$("chart").onpointerleave = () => ($("hover").hidden = true);
setInterval(advance, STEP_MS);
