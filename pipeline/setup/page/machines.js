// Finding, adding and looking after machines.

import { call, state } from "./api.js";
import { button, count, field, fill, h, secret, when } from "./dom.js";
import { BRANDS } from "./forms.js";
import { ask, busy, closeDialogs, closing, dialog, live, notice, notices, run, tell } from "./parts.js";

const required = true;

export const activeMachines = () => state.view.machines.filter((each) => each.active);
const named = (serial) => state.view.machines.find((each) => each.serial === serial);

// Calls `then` with a serial, and asks for one only if there is a choice.
export function withMachine(serial, then) {
  const all = activeMachines();
  if (serial || all.length === 1) return then(serial || all[0].serial);
  dialog("Which machine?", (close) => [
    h(".stack.tight", all.map((each) => button(each.name, () => (close(), then(each.serial)), ".choice"))),
    closing(close),
  ]);
}

function fieldsFor(brand, found, relays) {
  const { is_pulled, is_pushing, is_known_by_mac, sign_in } = BRANDS[brand];
  if (!is_pulled) {
    return [
      is_known_by_mac
        ? field("MAC address", "serial", { required, hint: "Such as 02:00:00:11:22:33." })
        : field("Serial number", "serial", { required, hint: "It is on the machine's label." }),
      is_pushing && h("p.notice.note",
        `In the machine's menu, set the server to ${relays?.hosts?.join(" or ") || "this PC's address"}, `,
        `port ${relays?.[brand]}.`),
    ];
  }
  return [
    found
      ? h("input", { type: "hidden", name: "host", value: `${found.host}:${found.port}` })
      : field("Address", "host", { required, hint: "In the machine's menu, under Network. Such as 192.168.1.201." }),
    // One that has told a search its serial has no comm key.
    sign_in === "comm key" && !found?.serial && secret("Comm key", "password", { hint: "Leave it empty if there is none." }),
    sign_in === "password" && [
      field("User name", "username", { value: "admin" }),
      secret("Password", "password", { required }),
      !found && field("Connection", "https", { options: [["", "Usual"], ["true", "Secure (HTTPS)"]] }),
    ],
  ];
}

async function add(found, onAdded) {
  const relays = !found && (await call("relays")).data;
  const options = Object.entries(BRANDS).map(([name, { label }]) => [name, label]);
  const rest = h(".part", fieldsFor(found?.brand ?? options[0][0], found, relays));
  const onchange = (event) => fill(rest, fieldsFor(event.target.value, found, relays));
  ask(found ? `Add the machine at ${found.host}` : "Add a machine", {
    label: "Add",
    doing: "Connecting to the machine…",
    submit: (typed) => call("add_machine", { typed: { brand: found?.brand, ...typed } }),
    // With a serial it is saved, even if its first read failed.
    isDone: (result) => result.data.serial,
    done(result) {
      onAdded?.();
      tell({ ...result, lines: [{ text: `Added ${result.data.name}.` }] });
    },
  },
  field("Name", "name", { required, hint: "Where it hangs, such as Front door." }),
  !found && field("Brand", "brand", { options, onchange }),
  rest);
}

export function finder(onAdded) {
  const results = h(".part.tight", { "aria-live": "polite" });
  const row = (found) => {
    const onclick = () => add(found, () => {
      offer.replaceWith(h("span.tag", "Added"));
      onAdded?.();
    });
    const offer = found.known
      ? h("span.tag", "Added")
      : button("Add", onclick, "", { "aria-label": `Add the machine at ${found.host}` });
    const what = `${BRANDS[found.brand].title} ${found.model}`;
    const where = [found.host, found.serial].filter(Boolean).join(" · ");
    return h("li.row", h(".grow", h("b", what), h("p.quiet.small", where)), offer);
  };
  async function search(further = false) {
    if (results.querySelector(".busy")) return;
    fill(results, busy(further ? "Searching further. This takes half a minute…" : "Searching…"));
    const result = await call("search", { further });
    const found = result.data.found ?? [];
    fill(results,
      found.length ? h("ul.list.card", found.map(row)) : result.lines.map(({ text }) => notice({ text })),
      notices(result),
      !further && !result.problems.length && h("p", button("Search further", () => search(true), ".link")));
    results.querySelector("li button")?.focus();
  }
  return h(".stack",
    h(".row",
      button("Search for machines", () => search(), activeMachines().length ? "" : ".main", { autofocus: true }),
      button("Add by address", () => add(null, onAdded))),
    results);
}

export const addMachine = () => dialog("Add a machine", (close) => [finder(close), closing(close)]);

function condition(machine) {
  if (!machine.active) return h("span.tag.warn", "Removed");
  if (machine.error) return h("span.tag.bad", "Cannot be read");
  if (machine.brand === "file") return h("span.tag", "USB files");
  if (state.view.reading.by === "nobody") return h("span.tag.warn", "Paused");
  return machine.last_read ? h("span.tag", "Working") : h("span.tag.warn", "Not heard yet");
}

function summary(machine) {
  return [
    machine.last_read && `Read ${when(machine.last_read)}`,
    machine.delivered && `${count(machine.delivered)} sent`,
    machine.queued && `${machine.queued.toLocaleString()} waiting`,
  ].filter(Boolean).join(" · ") || machine.serial;
}

export const machineList = () =>
  live((view) => [view.machines, view.reading.by], ([machines]) =>
    machines.length && h("ul.list", machines.map((machine) =>
      h("li.row",
        h(".grow", h("b", machine.name), h("p.quiet.small", summary(machine))),
        condition(machine),
        machine.active && button("More", () => more(machine), ".link", { "aria-label": `More for ${machine.name}` })))));

function more({ name, serial, host, zone, is_read }) {
  dialog(name, (close) => {
    const item = (label, action) => button(label, () => (close(), action(serial)), ".choice");
    return [
      h("p.quiet", [serial, host, zone].filter(Boolean).join(" · ")),
      h(".stack.tight",
        is_read && [item("Set its clock", setClock), item("Find it on the network", findMachine)],
        state.view.destination.kind !== "platform" && [item("Change", change), item("Remove", remove)]),
      closing(close),
    ];
  });
}

export function change(machine) {
  const { name, host, zone, is_read, brand } = named(machine);
  const zones = new Set([zone, ...(Intl.supportedValuesOf?.("timeZone") ?? [])]);
  const label = BRANDS[brand].sign_in === "comm key" ? "Comm key" : "Password";
  ask(`Change ${name}`, {
    label: "Save",
    doing: "Trying it…",
    submit: (typed) => call("change_machine", { machine, ...typed }),
  },
  field("Name", "name", { required, value: name }),
  is_read && [field("Address", "host", { value: host }), secret(label, "password", { hint: "Leave it empty to keep it, unless the address changes." })],
  field("Time zone", "zone", { value: zone, options: [...zones].map((each) => [each, each]) }));
}

const confirming = (name, title, label, text) => (machine) =>
  ask(title(named(machine).name), { label, doing: "One moment…", submit: () => call(name, { machine }) }, h("p", text));

const remove = confirming("remove_machine", (name) => `Remove ${name}?`, "Remove",
  "It is no longer read. The punches that it has given stay, and are still sent.");

export const replaceMachine = confirming("replace_machine", (name) => `Was ${name} replaced?`, "Use the new machine",
  "The machine that is now at its address takes its name, and is read from now on.");

export const setClock = confirming("set_clock", (name) => `Set the clock of ${name}?`, "Set clock",
  "It is read first, and then given the right time.");

export function findMachine(machine) {
  closeDialogs();
  run("follow_machine", { machine }, "Looking for it…");
}
