// What one camera sees now, with its subjects, regions and zones drawn on it.

import { $, address, ask, chosenNode, fill, isCurrent, length, listOf, make, now, percent } from "./common.js";
import { setImage, setText, tint } from "./common.js";

export const PERIOD_MS = 400;
const OLD_S = 5;

let drawn = null; // the zone that is being measured

export async function refresh(isStillWanted) {
  const name = chosenNode()?.name;
  let seen = { subjects: [], regions: [], zones: [], picture: null, frame: null };
  try {
    if (name) seen = await ask(address("live", { node: name }));
  } finally {
    if (isStillWanted()) render(chosenNode(), seen);
  }
}

function render(node, { subjects, regions, zones, picture, frame }) {
  const layers = frame?.steps.filter(({ kind }) => kind === "layer").length;
  const framed = frame && address("frame.png", { node: node.name, window: frame.id, layers });
  setImage($("view"), picture ? address("live.jpg", { node: node.name, ...picture }) : framed);
  const taken = (picture ?? frame)?.time;
  const current = isCurrent(node);
  $("stage").classList.toggle("old", !current || now() - taken > OLD_S);

  const seen = node?.watches ? listOf(node.subjects) || "No one in view" : (node?.label ?? "No answer yet");
  setText($("in-view"), current ? seen : "Not heard");
  const age = taken ? `The picture is ${length(now() - taken)} old.` : "No picture has come.";
  const why = " A node sends fresh ones only with energy to spare, so aim it on USB power.";
  setText($("view-age"), age + (current && !(now() - taken < OLD_S) ? why : ""));
  $("key").hidden = $("zone-help").hidden = !node?.watches;

  const boxes = [
    ...[...zones, ...(drawn ? [drawn] : [])].map((box) => ({ kind: "zone", box })),
    ...(current ? regions : []).map((region) => ({ kind: "region", ...region })),
    ...(current ? subjects : []).map((subject) => ({ kind: "subject", ...subject })),
  ];
  fill($("boxes"), boxes, () => make("div", "", make("span")), (element, { kind, box, label, confidence }) => {
    const [left, top, width, height] = box.map((fraction) => `${100 * fraction}%`);
    Object.assign(element.style, { left, top, width, height });
    element.className = kind;
    tint(element, label ?? "");
    setText(element.firstChild, kind === "subject" ? `${label} ${percent(confidence)}` : "");
  });
}

function pointOf({ clientX, clientY }) {
  const { left, top, width, height } = $("stage").getBoundingClientRect();
  return [(clientX - left) / width, (clientY - top) / height].map((at) => Math.round(100 * Math.min(Math.max(at, 0), 1)));
}

$("stage").onpointerdown = (down) => {
  if (!chosenNode()?.watches) return;
  const [x, y] = pointOf(down);
  drawn = null;
  setText($("zone"), "");
  $("stage").setPointerCapture(down.pointerId);
  $("stage").onpointermove = (move) => {
    const [toX, toY] = pointOf(move);
    drawn = [Math.min(x, toX), Math.min(y, toY), Math.abs(toX - x), Math.abs(toY - y)].map((n) => n / 100);
    setText($("zone"), `Flash the node with --ignore ${drawn.join()}`);
  };
};
$("stage").onlostpointercapture = () => ($("stage").onpointermove = null);
$("view").onload = ({ target }) => $("stage").style.setProperty("--shape", target.naturalWidth / target.naturalHeight);
