// The doctor, the proxy, and whether punchlog goes on after this window.

import { call } from "./api.js";
import { button, count, field, fill, h, secret } from "./dom.js";
import { ask, busy, closeDialogs, closing, dialog, live, notice, notices, run } from "./parts.js";

export function doctor() {
  const found = h(".part.tight", { "aria-live": "polite" });
  async function check() {
    if (found.querySelector(".busy")) return;
    fill(found, busy("Checking. This takes up to 15 seconds…"));
    const result = await call("diagnose");
    const { problem, note = [], ok = [] } = result.data;
    fill(found,
      notices(result),
      problem?.length === 0 && h("p.notice.good", "No problem found."),
      problem?.map((each) => notice(each, ".bad")),
      note.map((each) => notice(each, ".note")),
      ok.length && h("details", h("summary", `${count(ok.length, "check", "checks")} passed`),
        h("ul.small.quiet", ok.map((each) => h("li", each.text)))));
  }
  dialog("Check for problems", (close) => [found, closing(close, button("Check again", check))], ".wide");
  check();
}

export async function proxy() {
  const { address, username, has_password } = (await call("proxy")).data;
  ask("Proxy", { label: "Save", doing: "Saving…", submit: (typed) => call("set_proxy", typed) },
    h("p.quiet", "Only if this office reaches the Internet through one. An empty address turns it off."),
    field("Address", "address", { value: address, placeholder: "proxy.office:8080" }),
    field("User name", "username", { value: username }),
    secret("Password", "password", { hint: has_password && "Leave it empty to keep the saved one." }));
}

export const supportFile = () => run("support_file", {}, "Making the file. In a large office this takes minutes…");

export function keepRunning() {
  closeDialogs();
  run("keep_running", {}, "Starting punchlog in the background…");
}

const AFTERWARDS = {
  service: "You can close this window. punchlog keeps working in the background.",
  command: "You can close this window. punchlog keeps running until it is stopped.",
  window: "Punches are read only while this window is open.",
  nobody: "punchlog is not running in the background, so new punches wait on the machines.",
};

export const afterwards = () =>
  live((view) => view.reading, ({ by, can_keep, command }) => {
    if (by === "service" || by === "command") return h("p.quiet", AFTERWARDS[by]);
    if (can_keep) return notice({ text: AFTERWARDS[by], buttons: [["service", "Keep it running"]] });
    return h(".notice", AFTERWARDS[by], h("p.small", "To keep it running, an administrator can run ", h("code", command)));
  });
