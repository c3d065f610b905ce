// Visits as cards, newest first and grouped by day. A dialog shows one in full.

import { $, Refusal, address, ask, counted, dayBounds, dayName, dayOf, fill, fillFacts, host } from "./common.js";
import { go, grouped, isCurrent, isDated, length, link, make, moment, now, place, remember } from "./common.js";
import { setImage, setText, timeOfDay, tint } from "./common.js";

export const PERIOD_MS = 1000;
const AT_A_TIME = 48;
const AT_ONCE = 4; // cards that are shown, and whose pictures are fetched, before the rest are made
const MOST_CARDS = 480; // further back, the page starts afresh from the last one
const QUICK_LABELS = 3; // buttons under a card
const FILTER_LABELS = 6; // buttons above the cards; the rest are in a list
const KEYED_LABELS = 8; // buttons in the dialog, beside `nothing`
const NOTHING = "nothing";

let answer = null;
let filter = "";
let limit = AT_A_TIME;
let asked = 0;
const ranked = []; // labels in use, commonest first. They keep their places, so no button moves under a hand.

const show = (changes) => go({ tab: "visits", before: null, ...changes });
const pictureOf = (visit) => visit.pictured && address("visit.jpg", { visit: visit.id, bytes: visit.pictured });
const isHere = (visit) => visit.left === null && isCurrent(host.nodes.find(({ name }) => name === visit.node));

export async function refresh() {
  const { label, node, day, before, visit } = place();
  const [since, until] = day ? dayBounds(day) : [];
  const query = { label, node, since, until, before };
  if (filter !== JSON.stringify(query)) [filter, limit] = [JSON.stringify(query), AT_A_TIME];
  const mine = ++asked;
  const fresh = await ask(address("visits", { ...query, limit, visit }));
  if (mine !== asked) return;
  const isFirst = !answer;
  answer = fresh;
  const commonest = Object.entries(answer.totals.label).sort(([, one], [, other]) => other - one);
  ranked.push(...commonest.map(([each]) => each).filter((each) => !ranked.includes(each)));
  if (isFirst) {
    renderDays(answer.visits.slice(0, AT_ONCE));
    await null; // their pictures are asked for now
  }
  renderFilters();
  renderDays(answer.visits);
  renderDialog();
}

async function correct(visit, label) {
  const body = JSON.stringify({ visit: visit.id, label });
  try {
    await ask("correction", { method: "POST", headers: { "Content-Type": "application/json" }, body });
  } catch (error) {
    alert(`The correction was not kept: ${error instanceof Refusal ? error.message : "the host does not answer"}.`);
    return;
  }
  await refresh();
}

function labelsFor(visit) {
  const inUse = ranked.filter((label) => Object.hasOwn(answer.totals.label, label));
  const classes = Object.hasOwn(answer.classes, visit.node) ? answer.classes[visit.node] : [];
  return [...new Set([...inUse, ...classes, visit.said])].filter((label) => label !== NOTHING);
}

function stay(visit) {
  if (visit.left !== null) return `${visit.left_estimated ? "about " : ""}${length(visit.left - visit.arrived)}`;
  return isHere(visit) ? `${length(now() - visit.arrived)} so far` : "end not known";
}

function fillChoices(list, choices) {
  fill(list, choices, () => make("button", "", make("span"), make("small")), (button, choice) => {
    Object.assign(button, { onclick: choice.choose, ariaPressed: choice.pressed, ariaLabel: choice.says });
    button.classList.toggle("tinted", Boolean(choice.label));
    tint(button, choice.label ?? "");
    setText(button.firstChild, choice.text ?? choice.label);
    setText(button.lastChild, choice.note ?? "");
  });
}

function fillOptions(list, names, textOfNone) {
  fill(list, names, () => make("option"), (option, name) => {
    option.value = name;
    setText(option, name || textOfNone);
  });
}

function renderFilters() {
  const { label, node, day, before } = place();
  const totals = new Map(Object.entries(answer.totals.label));
  const all = [...totals.values()].reduce((sum, count) => sum + count, 0);
  const note = (count) => (node || day ? "" : grouped(count)); // the totals are of the whole record
  const inUse = ranked.filter((each) => totals.has(each));
  const rare = inUse.slice(FILTER_LABELS).sort();
  fillChoices($("labels"), [
    { text: "All", note: note(all), pressed: !label, choose: () => show({ label: null }) },
    ...inUse.slice(0, FILTER_LABELS).map((each) => ({
      label: each,
      note: note(totals.get(each)),
      pressed: each === label,
      choose: () => show({ label: each }),
    })),
  ]);
  const nodes = [...new Set([...Object.keys(answer.totals.node), ...(node ? [node] : [])])];
  fillOptions($("label-filter"), ["", ...rare], `${rare.length} more`);
  Object.assign($("label-filter"), { value: rare.includes(label) ? label : "", hidden: !rare.length });
  fillOptions($("node-filter"), ["", ...nodes], "All nodes");
  Object.assign($("node-filter"), { value: node ?? "", hidden: nodes.length < 2 });
  $("day").hidden = !isDated();
  if (document.activeElement !== $("day")) $("day").value = isDated() ? (day ?? "") : "";
  const isFiltered = Boolean(label || node || day || before);
  $("clear").hidden = !isFiltered;

  const none = host.source === "live" ? "No one has come yet. Visits appear here as they happen." : "No one came.";
  setText($("no-visits"), isFiltered ? "No visit matches." : none);
  $("no-visits").hidden = answer.visits.length > 0;
  $("older").hidden = !answer.more;
  const forgetful = `Without --record, only the last ${counted(answer.capacity ?? 0, "visit")} are held, and \
corrections end with the run.`;
  setText($("kept"), answer.capacity && host.source === "live" ? forgetful : "");
}

function renderDays(shown) {
  const days = [...Map.groupBy(shown, (visit) => dayOf(visit.arrived))];
  const build = () => make("section", "", make("h2", "", make("a")), make("ol", "cards"));
  fill($("days"), days, build, (section, [day, visits]) => {
    const heading = section.querySelector("a");
    heading.href = link({ ...place(), tab: "visits", day, before: null, visit: null });
    setText(heading, dayName(visits[0].arrived));
    fill(section.lastChild, visits, buildCard, renderCard, ({ id }) => id);
  }, ([day]) => day);
}

function buildCard() {
  const isNearTheTop = $("days").getElementsByTagName("img").length < AT_ONCE;
  const image = Object.assign(new Image(), { alt: "", loading: isNearTheTop ? "eager" : "lazy" });
  const photo = make("span", "photo", image, make("span", "pill here", "here now"));
  const words = make("span", "words", make("b", "tinted"), make("time"), make("small"));
  return make("li", "visit", make("button", "open", photo, words), make("div", "choices"));
}

function renderCard(card, visit) {
  const [label, time, facts] = card.querySelector(".words").children;
  card.classList.toggle("false-alarm", visit.label === NOTHING);
  card.firstChild.onclick = () => open(visit);
  setImage(card.querySelector("img"), pictureOf(visit));
  card.querySelector(".here").hidden = !isHere(visit);
  tint(label, visit.label);
  setText(label, visit.count > 1 ? `${visit.label} × ${visit.count}` : visit.label);
  setText(time, `${visit.estimated ? "about " : ""}${timeOfDay(visit.arrived)}`);
  const change = visit.label === visit.said ? "confirmed" : `was ${visit.said}`;
  setText(facts, [stay(visit), visit.node, ...(visit.corrected ? [change] : [])].join(" · "));

  const others = labelsFor(visit).filter((each) => each !== visit.label).slice(0, QUICK_LABELS);
  const fixes = [...others, NOTHING].map((each) => ({
    text: each,
    says: `Correct to ${each}`,
    choose: () => correct(visit, each),
  }));
  fillChoices(card.lastChild, visit.corrected ? [{ text: "Undo", choose: () => correct(visit, null) }] : fixes);
  card.lastChild.dataset.lead = visit.corrected ? "Corrected" : "No, it's";
}

function open(visit) {
  if (!visit) return;
  remember({ tab: "visits", visit: visit.id });
  renderDialog();
}

function renderDialog() {
  const at = answer.visits.findIndex(({ id }) => id === place().visit);
  const visit = answer.visits[at] ?? (answer.opened?.id === place().visit ? answer.opened : null);
  if (!visit || $("visits").hidden) return $("visit").close();
  setImage($("visit-picture"), pictureOf(visit));
  setText($("visit-title"), visit.label);
  fillFacts($("visit-facts"), {
    Arrived: `${visit.estimated ? "about " : ""}${moment(visit.arrived)}`,
    Stayed: stay(visit),
    "Most at once": visit.count,
    Node: visit.node,
    ...(visit.corrected && { "The camera said": visit.said }),
  });
  const labels = labelsFor(visit);
  fillOptions($("all-labels"), labels.slice(KEYED_LABELS).sort());
  fillChoices($("visit-labels"), [...labels.slice(0, KEYED_LABELS), NOTHING].map((label, index) => ({
    label,
    note: index + 1,
    says: label,
    pressed: label === visit.label,
    choose: () => correct(visit, label),
  })));
  $("new-label").onkeydown = (event) => {
    const { key, target } = event;
    if (key !== "Enter" || !target.value.trim()) return;
    event.preventDefault(); // or the same key would press the button that gets the focus
    correct(visit, target.value.trim());
    target.value = "";
    $("visit-labels").firstChild.focus();
  };
  $("how").href = link({ tab: "windows", node: visit.node, visit: visit.id });
  for (const [id, neighbour] of [["newer-visit", at - 1], ["older-visit", at < 0 ? -1 : at + 1]]) {
    Object.assign($(id), { disabled: !answer.visits[neighbour], onclick: () => open(answer.visits[neighbour]) });
  }
  if (at === answer.visits.length - 1) showMore();
  if (!$("visit").open) $("visit").showModal();
}

function showMore() {
  if (!answer?.more || limit > answer.visits.length || limit >= MOST_CARDS) return false;
  limit += AT_A_TIME;
  refresh().catch(console.warn);
  return true;
}

export function press(event) {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if ($("visit").open) {
    if (step) $(step < 0 ? "newer-visit" : "older-visit").click();
    else if (/^[1-9]$/.test(event.key)) $("visit-labels").children[event.key - 1]?.click();
  } else if (step) {
    const cards = [...document.querySelectorAll(".open")];
    const at = cards.indexOf(event.target.closest(".visit")?.firstChild);
    cards[at < 0 ? 0 : at + step]?.focus();
  }
}

$("label-filter").onchange = ({ target }) => show({ label: target.value || null });
$("node-filter").onchange = ({ target }) => show({ node: target.value || null });
$("day").onchange = ({ target }) => show({ day: target.value || null });
$("clear").onclick = () => show({ label: null, node: null, day: null });
$("older").onclick = () => {
  if (limit < MOST_CARDS) return showMore();
  show({ before: answer.visits.at(-1).id });
  scrollTo(0, 0);
};
$("visit").onclose = () => place().tab === "visits" && !$("visit").open && remember({ visit: null });
$("visit").addEventListener("click", ({ target }) => target === $("visit") && $("visit").close());
new IntersectionObserver(([end]) => end.isIntersecting && showMore(), { rootMargin: "600px" }).observe($("older"));
