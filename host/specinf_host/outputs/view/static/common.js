// What the three views share. Whatever the server says is put in as text, never as markup.

export const DAY_S = 86400;
const PATIENCE_MS = 10_000;

export const $ = (id) => document.getElementById(id);

// The server's last `status`, and when by this browser's clock it came.
export const host = { nodes: [], answeredMs: 0 };
export const now = () => host.now + (Date.now() - host.answeredMs) / 1000;

export function address(name, query) {
  const given = Object.entries(query).filter(([, value]) => value !== null && value !== undefined);
  return `${name}?${new URLSearchParams(given)}`;
}

// Throws a Refusal if the server says why not, and some other error if it does not answer.
export class Refusal extends Error {}
export async function ask(url, options = {}) {
  const response = await fetch(url, { signal: AbortSignal.timeout(PATIENCE_MS), ...options });
  if (response.status === 409) throw new Refusal((await response.json()).error);
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

// The place is the address's fragment, such as #visits?label=cat, so a reload or a bookmark keeps it.
export function place() {
  const [tab, query] = location.hash.slice(1).split("?");
  return { tab, ...Object.fromEntries(new URLSearchParams(query)) };
}
export const link = ({ tab, ...query }) => `#${address(tab, query)}`.replace(/\?$/, "");
export const go = (changes) => (location.hash = link({ ...place(), ...changes }));
export const remember = (changes) => history.replaceState(null, "", link({ ...place(), ...changes }));
export const chosenNode = () => host.nodes.find(({ name }) => name === place().node) ?? host.nodes[0];

export function make(tag, className = "", ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

export function setText(element, text) {
  if (element.textContent !== `${text}`) element.textContent = text;
}

export function setImage(image, url) {
  if (!url) image.removeAttribute("src");
  else if (image.getAttribute("src") !== url) image.src = url;
}

// Updates a list in place, so that a button under the pointer or in focus is not replaced.
export function fill(list, items, build, update, keyOf = (item, index) => index) {
  const keys = new Set(items.map(keyOf));
  for (const child of [...list.children]) if (!keys.has(child.key)) child.remove();
  const kept = new Map([...list.children].map((child) => [child.key, child]));
  let next = list.firstElementChild;
  items.forEach((item, index) => {
    const key = keyOf(item, index);
    const element = kept.get(key) ?? Object.assign(build(), { key });
    if (element === next) next = next.nextElementSibling;
    else list.insertBefore(element, next);
    update(element, item, index);
  });
}

export function fillFacts(list, facts) {
  fill(list, Object.entries(facts), () => make("div", "", make("dt"), make("dd")), (item, [name, value]) => {
    setText(item.firstChild, name);
    setText(item.lastChild, value);
  });
}

// A label keeps its colour from view to view, and from run to run.
const HUES = { person: 250, animal: 65, vehicle: 325 };
export function tint(element, label) {
  const hash = [...label].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 0);
  element.style.setProperty("--hue", Object.hasOwn(HUES, label) ? HUES[label] : hash);
  element.style.setProperty("--chroma", label === "nothing" ? 0 : 0.14);
}

export const percent = (fraction) => `${Math.round(100 * fraction)} %`;
export const grouped = (count) => `${count}`.replace(/\B(?=(\d{3})+$)/g, ","); // Intl takes long to start
export const counted = (count, noun) => `${grouped(count)} ${noun}${count === 1 ? "" : "s"}`;

export function listOf(subjects) {
  const groups = [...Map.groupBy(subjects, ({ label }) => label)];
  return groups.map(([label, { length: count }]) => (count > 1 ? `${label} × ${count}` : label)).join(", ");
}

export function length(seconds) {
  const whole = Math.max(0, Math.round(seconds));
  if (whole < 120) return `${whole} s`;
  if (whole < 7200) return `${Math.round(whole / 60)} min`;
  return whole < 2 * DAY_S ? `${Math.round(whole / 3600)} h` : `${Math.round(whole / DAY_S)} days`;
}

// A replay has no dates. Its days are numbered from the host's `midnight`, on the trace's own clock.
export const isDated = () => host.midnight === null;
export const secondsEast = (time) =>
  isDated() ? -60 * new Date(1000 * time).getTimezoneOffset() : -host.midnight;
const onTheWall = (time) => new Date(1000 * (time + secondsEast(time))).toISOString();
export const timeOfDay = (time) => onTheWall(time).slice(11, 19);

export const dayOf = (time) =>
  isDated() ? onTheWall(time).slice(0, 10) : `${Math.floor((time - host.midnight) / DAY_S) + 1}`;

export function dayBounds(day) {
  if (!isDated()) return [day - 1, +day].map((days) => host.midnight + days * DAY_S);
  const [year, month, date] = day.split("-").map(Number);
  return [date, date + 1].map((each) => new Date(year, month - 1, each) / 1000);
}

export function dayName(time, style = { weekday: "long", day: "numeric", month: "long" }) {
  if (!isDated()) return `Day ${dayOf(time)}`;
  const [date, today] = [time, now()].map((each) => new Date(1000 * each));
  if (dayOf(time) === dayOf(now())) return "Today";
  if (dayOf(time) === dayOf(dayBounds(dayOf(now()))[0] - 1)) return "Yesterday";
  const year = date.getFullYear() === today.getFullYear() ? undefined : "numeric";
  return date.toLocaleDateString([], { ...style, year });
}

export const shortDay = (time) => dayName(time, { day: "numeric", month: "short" });
export const moment = (time) => `${shortDay(time)}, ${timeOfDay(time)}`;

// A host that is suspended gives no answer, and one that is stuck answers with an old beat.
const SILENCE_S = 4;
export const hostIsSilent = () => now() - host.beat > SILENCE_S;
export const isCurrent = (node) => host.source === "live" && !hostIsSilent() && node?.health === "online";
