// Every page works without this. It hides fields that do not apply, copies, and keeps pages fresh.
"use strict";

const all = (selector, root = document) => [...root.querySelectorAll(selector)];

function dress() {
  for (const part of all("[data-when]")) {
    const [name, ...values] = part.dataset.when.split(" ");
    const applies = values.includes(part.closest("form").elements[name].value);
    part.hidden = !applies && !part.querySelector("[aria-invalid]");
  }
  for (const box of all("[data-required-when]")) {
    const [name, ...values] = box.dataset.requiredWhen.split(" ");
    box.required = values.includes(box.form.elements[name].value);
  }
  for (const button of all("[data-copy]")) button.hidden = !navigator.clipboard;
  for (const button of all("[data-make-secret]")) button.hidden = false;
  for (const time of all("time[data-local]:not([title])")) {
    time.title = time.textContent;
    const style = { dateStyle: "medium", timeStyle: "medium" };
    time.textContent = new Date(time.dateTime).toLocaleString([], style);
  }
}

function isBeingUsed(part) {
  const selection = getSelection();
  return (
    part.querySelector("[data-typed], input:focus, select:focus, :popover-open, .doing") ||
    (!selection.isCollapsed && selection.containsNode(part, true))
  );
}

// The last text that the server gave for each live part, so that an unchanged one is left alone.
const given = new Map(all("[hx-swap-oob]").map((part) => [part.id, part.innerHTML]));

document.addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
  const part = detail.target;
  const fresh = detail.fragment.firstElementChild;
  detail.shouldSwap = given.get(part.id) !== fresh.innerHTML && !isBeingUsed(part);
  if (!detail.shouldSwap) return;
  given.set(part.id, fresh.innerHTML);
  const wasOpen = new Map(all("details[id]", part).map((each) => [each.id, each.open]));
  for (const each of all("details[id]", fresh)) each.open = wasOpen.get(each.id) ?? each.open;
  const controls = "a, button, summary";
  const before = document.activeElement;
  const after = all(controls, fresh)[all(controls, part).indexOf(before)];
  // The focus never moves onto a button, which may now stand for another PC or other punches.
  if (after && after.tagName !== "BUTTON" && after.getAttribute("href") === before.getAttribute("href")) {
    queueMicrotask(() => after.focus({ preventScroll: true }));
  }
});
document.addEventListener("htmx:beforeRequest", (event) => {
  if (document.hidden && event.detail.elt.closest("#refresh")) event.preventDefault();
});
document.addEventListener("htmx:afterRequest", ({ detail }) => {
  document.getElementById("stale").hidden = Boolean(detail.successful);
  dress();
});

document.addEventListener("input", (event) => {
  event.target.dataset.typed = "";
  // The preview beside it is of another time now.
  if (event.target.matches('.waiting :is([name="first_time"], [name="shift"])')) event.target.closest(".waiting").dataset.changed = "";
  dress();
});
document.addEventListener("click", async ({ target }) => {
  if (target.matches("[data-make-secret]")) {
    const box = target.form.elements[target.dataset.makeSecret];
    box.value = `whsec_${btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(32))))}`;
    // It has to be read, to be given to the receiver.
    box.type = "text";
    box.select();
  } else if (target.matches("[data-copy]")) {
    await navigator.clipboard.writeText(target.previousElementSibling.textContent);
    target.textContent = "Copied";
  }
});

// A double click would give a command twice. A page that never came may be asked for again.
const RESUBMIT_MS = 5000;
let submitted = -Infinity;
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post") return;
  if (event.timeStamp - submitted < RESUBMIT_MS || form.querySelector(".doing")) return event.preventDefault();
  submitted = event.timeStamp;
  if (form.dataset.doing) {
    const line = Object.assign(document.createElement("p"), { className: "doing", role: "status" });
    line.append(form.dataset.doing, " ", document.createElement("span"));
    form.append(line);
  }
});
addEventListener("pageshow", () => {
  submitted = -Infinity;
  for (const line of all(".doing")) line.remove();
  dress();
});

for (const link of all("[data-save-now]")) {
  // Otherwise a reload would save the file again.
  const address = new URL(location.href);
  address.searchParams.delete("download");
  history.replaceState(null, "", address);
  link.click();
}
document.querySelector("[aria-invalid]")?.focus();
for (const box of all("[data-own-zone]")) {
  box.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
}
for (const each of all("details:target")) each.open = true;
for (const link of all(".side nav [aria-current]")) link.parentNode.scrollLeft = link.offsetLeft - 100;
dress();
