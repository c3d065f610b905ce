// The frame round the three views: how the host and its nodes are, and which view is on show.

import { $, Refusal, ask, chosenNode, counted, fill, go, host, hostIsSilent, isCurrent } from "./common.js";
import { length, link, listOf, make, moment, now, place, setText } from "./common.js";
import * as visits from "./visits.js";

const TABS = ["visits", "live", "windows"];
const views = { visits }; // the others load when they are first shown
const STATUS_MS = 1000;
const NODES_IN_SIGHT = 5;

let refusal = "";
let turn = 0; // of refreshing; an earlier one that is still waiting stops when it sees that

const offered = (tab) => ({ visits: host.has_visits, live: host.source === "live", windows: true })[tab];

function currentTab() {
  const { tab } = place();
  if (TABS.includes(tab) && offered(tab)) return tab;
  const isUndecided = host.source === "live" && !host.nodes.some((node) => node.model);
  return host.has_visits || isUndecided ? "visits" : "windows";
}

function hostStatus() {
  if (hostIsSilent()) return ["bad", `host last heard ${length(now() - host.beat)} ago`];
  if (host.source === "record") return ["", host.record];
  if (host.source === "replay") return ["", host.finished ? "replay" : "replaying"];
  const missing = host.nodes.filter((node) => !isCurrent(node)).length;
  if (!host.nodes.length) return ["warn", "waiting for a node"];
  return missing ? ["warn", `${counted(missing, "node")} not heard`] : ["good", "live"];
}

function nodeStatus(node) {
  const power = node.volts === null ? [] : [`${node.volts.toFixed(2)} V`];
  if (host.source !== "live") return ["", [node.model ?? "no model"]];
  const heard = node.heard === null ? "never heard" : `heard ${length(now() - node.heard)} ago`;
  if (hostIsSilent()) return ["", [heard]];
  if (node.health !== "online") return [node.health === "waiting" ? "warn" : "bad", [node.health, heard]];
  return ["good", [...(node.asleep_until > now() ? ["asleep"] : []), heard, ...power]];
}

function inView(node) {
  if (!isCurrent(node)) return "";
  return node.watches ? listOf(node.subjects) : (node.label ?? "");
}

function renderFrame() {
  const tab = currentTab();
  const [tone, text] = hostStatus();
  $("status").className = `pill ${tone}`;
  setText($("status"), text);
  for (const anchor of $("tabs").children) {
    const name = anchor.hash.slice(1).split("?")[0];
    Object.assign(anchor, { hidden: !offered(name) && name !== tab, ariaCurrent: name === tab });
    anchor.href = link({ tab: name, node: name === "visits" ? null : place().node });
    $(name).hidden = name !== tab;
  }

  const refused = host.source === "live" ? host.nodes.filter(({ health }) => health === "refused") : [];
  const silence = `Nothing has come from the host since ${moment(host.beat)}. This page carries on when it is back.`;
  const troubles = [hostIsSilent() && silence, refusal, host.broker, ...refused.map((n) => `${n.name}: ${n.why}`)];
  setText($("trouble"), troubles.filter(Boolean).join("\n"));
  $("trouble").hidden = !troubles.some(Boolean);

  const selected = tab === "visits" ? place().node : chosenNode()?.name;
  const build = () => make("button", "", make("b"), make("span"), make("small"));
  $("nodes").hidden = host.source !== "live" && (tab === "visits" || host.nodes.length < 2);
  // In a long row, the nodes that are not heard must not be out of sight.
  const heardLast = (one, other) => (host.nodes.length > NODES_IN_SIGHT ? isCurrent(one) - isCurrent(other) : 0);
  fill($("nodes"), $("nodes").hidden ? [] : host.nodes.toSorted(heardLast), build, (button, node) => {
    const [health, facts] = nodeStatus(node);
    Object.assign(button, { className: health, title: node.why, ariaCurrent: node.name === selected });
    button.onclick = () => {
      const again = tab === "visits" && node.name === selected;
      go({ tab, node: again ? null : node.name, window: null, step: null, visit: null, before: null });
    };
    [node.name, inView(node), facts.join(" · ")].forEach((each, at) => setText(button.children[at], each));
  });
}

async function refreshView() {
  const mine = ++turn;
  const tab = currentTab();
  try {
    // A hidden tab asks for nothing, so no node takes pictures for it.
    if (!document.hidden) await (views[tab] ??= await import(`./${tab}.js`)).refresh(() => mine === turn);
    refusal = "";
  } catch (error) {
    if (error instanceof Refusal) refusal = error.message;
    else console.warn(error);
  }
  if (mine === turn) setTimeout(() => mine === turn && refreshView(), views[tab]?.PERIOD_MS ?? STATUS_MS);
}

function navigate() {
  if (!host.run) return;
  if (place().tab !== "visits") $("visit").close();
  refreshView();
  renderFrame();
}

async function pollStatus() {
  const answer = await ask("status").catch(() => null);
  if (answer) {
    const before = host.run && [host.run, currentTab()].join();
    Object.assign(host, answer, { answeredMs: Date.now() });
    if (before !== [host.run, currentTab()].join()) navigate();
    else renderFrame();
  }
  setTimeout(pollStatus, STATUS_MS);
}

addEventListener("hashchange", navigate);
document.addEventListener("visibilitychange", navigate);
addEventListener("keydown", (event) => {
  const typing = event.target.matches("input, select");
  if (host.run && !(typing || event.ctrlKey || event.metaKey || event.altKey)) views[currentTab()]?.press?.(event);
});
setInterval(() => host.run && renderFrame(), STATUS_MS); // also while a poll hangs
pollStatus();
