// Older punches, USB files, the report, and the punches that wait for a person.

import { base64Of, call, save } from "./api.js";
import { button, count, day, dayAndTime, field, fill, h, isoDay, table, wall } from "./dom.js";
import { activeMachines, addMachine } from "./machines.js";
import { ask, busy, closing, dialog, form, notices, tell } from "./parts.js";

const FILE_BYTES_MAX = 64e6;
const required = true;

const machineField = (machines, value) =>
  field("Machine", "machine", { value, options: machines.map((each) => [each.serial, each.name]) });
const dayField = (label, name, value) => field(label, name, { type: "date", required, value });
const firstOfMonth = () => `${isoDay().slice(0, 8)}01`;
const refusal = (text) => ({ lines: [], warnings: [], problems: [{ text }], data: {} });

export function bringOlder(serial) {
  const machines = activeMachines().filter((each) => each.brand !== "file");
  if (!machines.length) return addMachine();
  ask("Bring in older punches", {
    label: "Bring in",
    doing: "Bringing them in…",
    submit: (typed) => call("bring_older", typed),
  },
  h("p.quiet", "For days before the machine was added here. If payroll got those days in another way, leave them out."),
  machineField(machines, serial), dayField("First day", "first", firstOfMonth()), dayField("Last day", "last", isoDay()));
}

export function resend() {
  ask("Send earlier punches here too", { label: "Send", doing: "One moment…", submit: (typed) => call("resend", typed) },
    h("p.quiet", "These went to the earlier destination only."), dayField("First day", "first", firstOfMonth()));
}

export function importFile(serial) {
  if (!activeMachines().length) return addMachine();
  async function submit({ machine, file, order }) {
    if (file.size > FILE_BYTES_MAX) return refusal("That file is over 64 MB. Export fewer days.");
    const data = await base64Of(file).catch(() => null);
    if (data === null) return refusal("That file cannot be read. Choose it again.");
    return call("import_file", { machine, name: file.name, data, day_first: JSON.parse(order) });
  }
  const orders = [["null", "Work it out"], ["true", "Day first (31/12)"], ["false", "Month first (12/31)"]];
  ask("Import a USB file", { label: "Import", doing: "Reading the file…", submit },
    field("File", "file", { type: "file", required, hint: "Such as 1_attlog.dat. Punches that are here already are skipped." }),
    machineField(activeMachines(), serial),
    field("Order of its dates", "order", { options: orders }));
}

export function report() {
  const sheet = h(".part");
  const months = [...Array(24).keys()].map((back) => {
    const first = new Date(new Date().getFullYear(), new Date().getMonth() - back, 1);
    return [isoDay(first).slice(0, 7), first.toLocaleString([], { month: "long", year: "numeric" })];
  });
  const picker = field("Month", "month", { options: months, onchange: show });
  const chosen = () => picker.querySelector("select").value;
  async function show() {
    const month = chosen();
    fill(sheet, busy("Opening…"));
    const result = await call("report", { month });
    if (month !== chosen()) return;
    const rows = (result.data.days ?? []).map((each) =>
      [each.name, each.staff, day(each.day), each.first.slice(0, 5), each.last.slice(0, 5) || "single punch"]);
    fill(sheet, notices(result), rows.length
      ? table("Report", ["Name", "Staff", "Day", "First", "Last"], rows)
      : h("p.quiet", "No punches in this month."));
  }
  async function toExcel() {
    const result = await call("report", { month: chosen(), as_file: true });
    if (result.data.file) save(result.data.file);
    else fill(sheet, notices(result));
  }
  dialog("Report", (close) => [picker, sheet, closing(close, button("Save for Excel", toExcel, ".main"))], ".wide");
  show();
}

const person = (row) => (row.name ? `${row.name} (${row.staff})` : row.staff);

function whyHeld(row) {
  if (row.reason !== "clock")
    return "Their place on the machine has since gone to someone else. Check that these are the right people.";
  if (!row.suggested_shift_seconds)
    return "These are from before the machine was added, and were held while this PC's clock was wrong. Release them only if payroll needs them.";
  return `The machine's clock was wrong. ${row.shift_is_measured ? "Check" : "This is only an estimate, so check"} the times.`;
}

function heldGroup({ selection, count: number, rows }, done) {
  const [first] = rows;
  const isClock = first.reason === "clock";
  const sample = h(".part");
  const shift = (typed) => (wall(`${typed}:00`) - wall(`${first.time.slice(0, 16)}:00`)) / 1000;
  const suggested = first.suggested_time?.slice(0, 16);
  const seconds = (typed) =>
    typed === first.time.slice(0, 16) ? 0 : typed === suggested ? first.suggested_shift_seconds : shift(typed);
  const showSample = (typed) =>
    fill(sample, table("Held punches", ["Person", "Stamped", ...(isClock ? ["Will be sent as"] : [])], rows.map((row) => [
      person(row),
      dayAndTime(wall(row.time)),
      ...(isClock ? [typed && dayAndTime(new Date(+wall(row.time) + 1000 * seconds(typed)))] : []),
    ])));
  showSample(suggested);
  const giveUp = () => ask(`Give up ${count(number)}?`,
    { label: "Give up", doing: "One moment…", submit: () => call("dismiss", { selection }), done },
    h("p", "They are not sent to payroll. Support can bring them back."));
  return form({
    label: `Release ${count(number)}`,
    doing: "Releasing…",
    submit: ({ time }) => call("release", { selection, shift: isClock ? `${seconds(time)}s` : "" }),
    others: isClock && button("Give up", giveUp),
    done,
  },
  h("h3", `Held: ${count(number)} from ${first.machine_name}`),
  h("p.quiet", whyHeld(first)),
  sample,
  isClock && field("True time of the first one", "time",
    { type: "datetime-local", required, value: suggested, oninput: (event) => showSample(event.target.value) }));
}

function parkedGroup(people, done) {
  const rows = people.map((each) =>
    [person(each), each.machine_name, each.punches, day(each.first), each.answers.join(", ").replaceAll("_", " ")]);
  return form({ label: "Try again", doing: "Sending…", submit: () => call("retry"), done },
    h("h3", "Parked: the destination refused these"),
    h("p.quiet", "Most often it does not know the staff number. Add the person there, and try again."),
    table("Parked punches", ["Person", "Machine", "Punches", "Oldest", "Answer"], rows));
}

export async function review() {
  const result = await call("review");
  const { held = [], parked = [] } = result.data;
  dialog("Punches that wait for you", (close) => {
    const done = (outcome) => (close(), tell(outcome));
    return [
      notices(result),
      held.map((group) => h(".card", heldGroup(group, done))),
      parked.length && h(".card", parkedGroup(parked, done)),
      !held.length && !parked.length && h("p.quiet", "None."),
      closing(close),
    ];
  }, ".wide");
}
