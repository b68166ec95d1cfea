// From the first start to the first punch.

import { call, state } from "./api.js";
import { choices, enterCode, pairingForm } from "./destination.js";
import { button, h } from "./dom.js";
import { afterwards, doctor, proxy } from "./help.js";
import { latest, needs } from "./home.js";
import { activeMachines, finder, machineList } from "./machines.js";
import { actions, live } from "./parts.js";

const NUDGE_SECONDS = 3;
// After that, a window that was left open lets the service keep its own pace.
const NUDGES_MAX = 200;

const title = (text) => h("h1", { tabindex: -1 }, text);
const links = (...first) =>
  h(".row.links.small", first, button("Check for problems", doctor, ".link"), button("Proxy", proxy, ".link"));

// Asks again and again for as long as `element` is shown, and more slowly after a failure.
function nudging(name, element, isWanted = () => true) {
  let left = NUDGES_MAX;
  async function nudge() {
    if (!element.isConnected || !left--) return;
    const hasFailed = isWanted() && (await call(name)).problems.length;
    setTimeout(nudge, 1000 * NUDGE_SECONDS * (hasFailed ? 2 : 1));
  }
  setTimeout(nudge);
  return element;
}

export async function start() {
  const { data } = await call("suggestions");
  return [
    title("Where should the punches go?"),
    needs(),
    h("section.card.stack", h("h2", "I was given a code"), pairingForm(data)),
    h("h2", "I have no code"),
    choices(),
    links(),
  ];
}

export function confirm() {
  const waiting = live((view) => [view.standing, view.identity], ([standing, identity]) => {
    if (standing !== "unconfirmed") return void setTimeout(() => actions.go("machines"));
    return h(".card.stack.tight",
      h("p.quiet", "They should see this name and key:"),
      h("b", identity.name), h("p.key", identity.key));
  });
  return [
    title("Ask for this PC to be confirmed"),
    h("p", "Tell whoever gave you the code. This page moves on by itself."),
    waiting,
    nudging("check_in", h("p.busy.quiet", "Waiting…")),
    needs(),
    links(button("Enter another code", enterCode, ".link"), button("Skip", () => actions.go("machines"), ".link")),
  ];
}

export function machines() {
  const next = button("Continue", () => actions.go("punch"), ".main");
  const later = button("Do this later", () => actions.go("home"), ".link");
  return [
    title("Add your attendance machines"),
    h("p", "They must be switched on, and on the same network as this PC."),
    finder(() => next.focus()),
    live((view) => view.machines.length > 0, (hasAny) =>
      hasAny && [h("section.card.stack", h("h2", "Your machines"), machineList()), h(".row.end", next)]),
    needs(),
    links(later),
  ];
}

export function punch() {
  const hasCome = (view) => view.step === "home";
  const isWanted = () => !hasCome(state.view) && activeMachines().some((each) => !each.error);
  const shown = live(hasCome, (has) => {
    const finish = button(has ? "Finish" : "Skip", () => actions.go("home"), has ? ".main" : "");
    if (has) setTimeout(() => document.querySelector("dialog") || finish.focus());
    return [
      title(has ? "The first punch has arrived" : "Now punch on a machine"),
      has ? h(".card", latest()) : [h("p", "Use your finger, face or card, as usual."), h("p.card.busy", "Waiting for the punch…")],
      needs(),
      has && afterwards(),
      h(".row.end", !has && button("Back", () => actions.go("machines")), finish),
    ];
  });
  shown.setAttribute("aria-live", "polite");
  return [nudging("look_for_punches", shown, isWanted), links()];
}
